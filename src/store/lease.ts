import { randomUUID } from "node:crypto";
import type { Database } from "./database.ts";

/** The lease id for work that its process has lost or abandoned. It is never held. */
export const NO_LEASE: string = "";

/**
 * This process's claim on the work that it has open. With SQLite it is a lock, which the system drops when the process
 * dies: a process that is paused is still alive, and one that has died need not be waited for. No lock does that
 * across machines, so with PostgreSQL it has a term, and is renewed.
 */
export class Lease {
  readonly id: string = randomUUID();
  /** The hash chain that this process appends its entries to. */
  chain: number = 0;
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Call before opening any work under this lease. It is held until the database is closed. */
  async take(): Promise<void> {
    this.chain = await this.#database.lock(this.id);
  }

  async isHeld(id: string): Promise<boolean> {
    return id === this.id || (id !== NO_LEASE && this.#database.isLocked(id));
  }
}
