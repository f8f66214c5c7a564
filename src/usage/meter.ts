import { setTimeout } from "node:timers/promises";
import type { Logger } from "pino";
import { errorMessage, RuntimeError } from "../errors.ts";
import type { EntryContent } from "../store/entry.ts";
import type { Keys } from "../store/keys.ts";
import type { Ledger } from "../store/ledger.ts";
import type { Price } from "./cost.ts";
import { checkLimits, keyUsageQuery, type LimitDecision, maxSpending, type RoundDemand } from "./limits.ts";
import type { PriceBook } from "./prices/price-book.ts";
import { buildEntry, type RoundFacts, type RoundHeading } from "./round-entry.ts";

const TICK_MS: number = 500;
const POLL_MS: number = 40;
/** A request whose run has not begun can be resent at no cost, so a first round waits less than a later one. */
const FIRST_ROUND_WAIT_MS: number = 30_000;
const LATER_ROUND_WAIT_MS: number = 600_000;

export interface MeterParts {
  readonly ledger: Ledger;
  readonly keys: Keys;
  readonly prices: PriceBook;
  readonly log: Pick<Logger, "warn" | "error">;
  now(): Date;
}

/** A round that is open in the ledger. It must be closed. */
export interface OpenEntry {
  /** The most that the key's budgets let it generate. */
  readonly outputTokens: number;
  costOf(facts: RoundFacts): bigint | null;
  /** Records `facts()` now, and again whenever they have changed. */
  follow(facts: () => RoundFacts | undefined): Promise<void>;
  /** Resolves when the entry is on disk. A round without facts never began, and gets no entry. */
  close(facts: RoundFacts | undefined): Promise<void>;
}

const unavailable = (reason: string): RuntimeError =>
  new RuntimeError({
    code: "ledger_unavailable",
    problem: `The ledger cannot be written, and nothing is served unbilled. ${reason}`,
    remedy: "Check that the database is up, and that its disk has room.",
  });

const isUnavailable = (error: unknown): error is RuntimeError =>
  error instanceof RuntimeError && error.code === "ledger_unavailable";

const asUnavailable = (error: unknown): RuntimeError =>
  isUnavailable(error) ? error : unavailable(errorMessage(error));

const leaseLost = (): RuntimeError =>
  unavailable("Another process took this one for dead, and entered the round as it was last noted.");

/** Opens each round in the ledger before it starts, within its key's limits, and records it when it ends. */
export class Meter {
  readonly #parts: MeterParts;
  /** For each generating round: the function that saves its progress, and the ticks until that is due. */
  readonly #following: Map<() => Promise<void>, number> = new Map();
  /** The interval between saves, which bounds how much of an open round's progress a crash can lose. */
  readonly #ticksPerSave: number;
  /** Final writes of rounds that failed. They are retried until they succeed. */
  readonly #unwritten: Map<EntryContent, () => Promise<unknown>> = new Map();
  readonly #timer: NodeJS.Timeout = setInterval(() => this.#tick(), TICK_MS).unref();
  #ticking: Promise<void> | undefined;
  #lastFailure: string = "";

  constructor(parts: MeterParts) {
    this.#parts = parts;
    this.#ticksPerSave = Math.ceil(parts.ledger.progressMs / TICK_MS);
  }

  /** Set while failed ledger writes keep new rounds from starting. */
  get fault(): RuntimeError | undefined {
    return this.#unwritten.size > 0 ? unavailable(this.#lastFailure) : undefined;
  }

  /** Throws if the round may not start. Undefined if it was cancelled while it waited for its budget. */
  async open(heading: RoundHeading, demand: RoundDemand, signal: AbortSignal): Promise<OpenEntry | undefined> {
    const deadlineMs = performance.now() + (demand.isFirst ? FIRST_ROUND_WAIT_MS : LATER_ROUND_WAIT_MS);
    while (!signal.aborted) {
      if (this.fault !== undefined) throw this.fault;
      const entry = await this.#tryOpening(heading, demand).catch((error: unknown) => {
        throw error instanceof RuntimeError && error.code === "storage_failed" ? asUnavailable(error) : error;
      });
      if (entry !== undefined) return entry;
      if (performance.now() > deadlineMs) {
        const problem = `What is left of the budget of the key "${heading.run.key}" is reserved by its runs in progress.`;
        const remedy = "Try again. A run with a limit on its output reserves less.";
        throw new RuntimeError({ code: "rate_limit_exceeded", problem, remedy, retryAfterSeconds: 1 });
      }
      // Polls, since the other rounds may be in another process. The jitter keeps two rounds from colliding repeatedly.
      await setTimeout(POLL_MS * (0.5 + Math.random()));
    }
    return undefined;
  }

  /** Records the open rounds of processes that have died. */
  async recover(): Promise<void> {
    const rounds = await this.#parts.ledger.recover();
    if (rounds > 0) this.#parts.log.warn({ rounds }, "rounds of a process that died were entered in the ledger");
  }

  /** Call after the last run settles. An entry that still fails to write is logged, and left for the next process. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#ticking;
    await this.#retryWrites();
    for (const entry of this.#unwritten.keys()) this.#parts.log.error({ entry }, "this entry is not in the ledger");
  }

  /** Undefined if the round has to wait. */
  async #tryOpening(heading: RoundHeading, demand: RoundDemand): Promise<OpenEntry | undefined> {
    const { ledger, keys, prices, now } = this.#parts;
    const started = now();
    const started_at = started.toISOString();
    const price = prices(heading.model, started_at);
    const key = heading.run.key === null ? undefined : await keys.named(heading.run.key);
    if (key?.revoked_at) throw new RuntimeError({ code: "invalid_api_key", problem: "That API key has been revoked." });

    const query = key && keyUsageQuery(key, started);
    let verdict: LimitDecision = { kind: "go", outputTokens: demand.maxOutputTokens };
    if (key && query) verdict = checkLimits(key, await ledger.standing(query), demand, price, started);
    if (verdict.kind === "go") {
      // Another round may have opened since that read, so the limits are checked again as of the reservation.
      const reservedTokens = verdict.outputTokens;
      const blank = buildEntry(
        heading,
        undefined,
        { billed: price, expected: price },
        { started_at, ended_at: started_at },
      );
      const most = maxSpending(demand, reservedTokens, price);
      const opening = { content: blank, isFirst: demand.isFirst, promptTokens: demand.inputTokens, most };
      const standing = await ledger.open(opening, query).catch((error: unknown) => {
        // The write may have succeeded anyway, and the round would then hold its reservation forever.
        if (isUnavailable(error)) this.#queueRetry(blank, () => ledger.withdraw(blank), error);
        throw error;
      });
      if (key && standing) verdict = checkLimits(key, standing, demand, price, started);
      if (verdict.kind === "go")
        return this.#openEntry(heading, blank, price, Math.min(reservedTokens, verdict.outputTokens));
      await this.#persist(blank, () => ledger.withdraw(blank));
    }
    if (verdict.kind === "refuse") throw new RuntimeError(verdict.problem);
    return undefined;
  }

  #openEntry(heading: RoundHeading, blank: EntryContent, price: Price | undefined, outputTokens: number): OpenEntry {
    const { ledger, now } = this.#parts;
    const { started_at } = blank;
    // The clock may have been set back.
    const contentNow = (facts: RoundFacts): EntryContent =>
      buildEntry(
        heading,
        facts,
        { billed: price, expected: price },
        {
          started_at,
          ended_at: [started_at, now().toISOString()].sort()[1] as string,
        },
      );
    let latest: () => RoundFacts | undefined = () => undefined;
    let notedTokens: number | undefined;
    const note = async (): Promise<void> => {
      const facts = latest();
      if (facts === undefined || facts.outputTokens === notedTokens) return;
      notedTokens = facts.outputTokens;
      if (!(await ledger.note(contentNow(facts)))) throw leaseLost();
    };
    return {
      outputTokens,
      costOf(facts: RoundFacts): bigint | null {
        const cost = buildEntry(heading, facts, { billed: price, expected: price }, blank).cost_pico_usd;
        return cost === null ? null : BigInt(cost);
      },
      follow: (facts) => {
        [latest, notedTokens] = [facts, undefined];
        this.#following.set(note, this.#ticksPerSave);
        return note().catch((error: unknown) => Promise.reject(asUnavailable(error)));
      },
      close: async (facts) => {
        this.#following.delete(note);
        if (facts === undefined) return this.#persist(blank, () => ledger.withdraw(blank));
        const content = contentNow(facts);
        if (!(await this.#persist(content, () => ledger.append(content)))) throw leaseLost();
      },
    };
  }

  #persist<T>(content: EntryContent, write: () => Promise<T>): Promise<T> {
    return write().catch((error: unknown) => {
      this.#queueRetry(content, write, error);
      throw unavailable(this.#lastFailure);
    });
  }

  #queueRetry(content: EntryContent, write: () => Promise<unknown>, error: unknown): void {
    this.#lastFailure = errorMessage(error);
    this.#unwritten.set(content, write);
  }

  #saveDueProgress(): Promise<void>[] {
    return [...this.#following].flatMap(([note, ticks]) => {
      this.#following.set(note, ticks > 1 ? ticks - 1 : this.#ticksPerSave);
      return ticks > 1 ? [] : note();
    });
  }

  async #retryWrites(): Promise<void> {
    const writes = [...this.#unwritten].map(([content, write]) => write().then(() => this.#unwritten.delete(content)));
    await Promise.allSettled(writes);
  }

  /** A write that fails here is retried on the next tick, or when its round ends. */
  #tick(): void {
    this.#ticking ??= Promise.allSettled([...this.#saveDueProgress(), this.#retryWrites(), this.recover()]).then(() => {
      this.#ticking = undefined;
    });
  }
}
