import { randomUUID } from "node:crypto";
import type { Compilable } from "kysely";
import type { Database } from "./database.ts";

const LEASE_MS: number = 10_000;
const RENEW_EVERY_MS: number = 2000;

/** This process's sign of life, by which others tell its open work from that of a process that died. */
export class Lease {
  readonly id: string = randomUUID();
  readonly #database: Database;
  readonly #nowMs: () => number;
  #holders: number = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(database: Database, nowMs: () => number) {
    this.#database = database;
    this.#nowMs = nowMs;
  }

  /** Goes into the transaction that opens some work. */
  renewal(): Compilable {
    const expires_ms = this.#nowMs() + LEASE_MS;
    return this.#database.sql
      .insertInto("leases")
      .values({ id: this.id, expires_ms })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ expires_ms }));
  }

  /** Keeps the lease alive until as many `release`s. An idle process writes nothing. */
  hold(): void {
    this.#holders += 1;
    // A renewal that fails is tried again by the next one.
    const renew = (): unknown => this.#database.write([this.renewal()]).catch(() => undefined);
    this.#timer ??= setInterval(renew, RENEW_EVERY_MS).unref();
  }

  release(): void {
    this.#holders -= 1;
    if (this.#holders > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
