import type { Logger } from "pino";
import { errorMessage, RuntimeError } from "../errors.ts";
import type { EntryContent } from "../store/entry.ts";
import type { Key, Keys } from "../store/keys.ts";
import type { Ledger } from "../store/ledger.ts";
import { BudgetHold, LONGEST_WAIT_MS, nextReservation, waitForOtherRounds } from "./budget-hold.ts";
import {
  ALL_ROOM,
  checkLimits,
  findSpentLimit,
  findUnpricedService,
  keyUsageQuery,
  type LimitDecision,
  maxSpending,
  type RoundDemand,
} from "./limits.ts";
import { AsServed } from "./prices/as-served.ts";
import type { PriceBook } from "./prices/price-book.ts";
import { ProviderRates } from "./provider-rates.ts";
import { buildEntry, type RoundFacts, type RoundHeading, type RoundPrices } from "./round-entry.ts";

const TICK_MS: number = 500;
/** A request whose run has not begun can be resent at no cost, so a first round waits less than a later one. */
const FIRST_ROUND_WAIT_MS: number = 30_000;

export interface MeterParts {
  readonly ledger: Ledger;
  readonly keys: Keys;
  /** Each served model has a book of its own, since one place's rates say nothing of another's. */
  pricesFor(model: string): PriceBook;
  readonly log: Pick<Logger, "warn" | "error">;
  now(): Date;
}

export interface ClosedEntry {
  readonly content: EntryContent | undefined;
  readonly written: Promise<void>;
}

/** A round that is open in the ledger. It must be closed. */
export interface OpenEntry {
  /** The most that the key's budgets let it generate. */
  readonly outputTokens: number;
  /** How much it may generate before it has to call `reserveMore`. */
  readonly reservedTokens: number;
  /** False if the budget is spent. It waits while other rounds have reserved all that is left. */
  reserveMore(usedTokens: number): Promise<boolean>;
  /** Records `facts()` now, and again whenever they have changed. */
  follow(facts: () => RoundFacts | undefined): Promise<void>;
  /** A round without facts never began, and gets no entry. `written` resolves when that is on disk. */
  close(facts: RoundFacts | undefined): ClosedEntry;
}

/** A round that is about to be opened. */
interface Applicant {
  readonly heading: RoundHeading;
  readonly demand: RoundDemand;
  readonly signal: AbortSignal;
}

interface PricedRound extends Applicant {
  readonly key: Key | undefined;
  readonly started: Date;
  readonly book: PriceBook;
  readonly prices: RoundPrices;
  /** Told of its entry, or of none if it never began. */
  onClose?(content: EntryContent | undefined): void;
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
  readonly #providerRates: Map<string, ProviderRates> = new Map();
  readonly #timer: NodeJS.Timeout = setInterval(() => this.#tick(), TICK_MS).unref();
  readonly #asServed: WeakMap<PriceBook, AsServed> = new WeakMap();
  #pricesFor: MeterParts["pricesFor"];
  #ticking: Promise<void> | undefined;
  #lastFailure: string = "";
  #hasLoggedLoss: boolean = false;

  constructor(parts: MeterParts) {
    this.#parts = parts;
    this.#pricesFor = parts.pricesFor;
    this.#ticksPerSave = Math.ceil(parts.ledger.progressMs / TICK_MS);
  }

  /** Set while failed ledger writes keep new rounds from starting. */
  get fault(): RuntimeError | undefined {
    return this.#parts.ledger.lost ?? (this.#unwritten.size > 0 ? unavailable(this.#lastFailure) : undefined);
  }

  /** Throws if the key's limits would refuse any request to these models. It spares reading and rendering one. */
  async checkKey(key: Key, models: readonly string[]): Promise<void> {
    const { ledger, now } = this.#parts;
    const time = now();
    const query = keyUsageQuery(key, time);
    if (query === undefined) return;
    const modelPrices = models.map((model) => this.#pricesFor(model)(model, time.toISOString()));
    const problem = findSpentLimit(key, await ledger.standing(query), modelPrices, time);
    if (problem !== undefined) throw new RuntimeError(problem);
  }

  /** Rounds that are open keep the prices that they began with. */
  setPrices(pricesFor: MeterParts["pricesFor"]): void {
    this.#pricesFor = pricesFor;
  }

  /** Throws if the round may not start. Undefined if it was cancelled while it waited for its budget. */
  async open(heading: RoundHeading, demand: RoundDemand, signal: AbortSignal): Promise<OpenEntry | undefined> {
    const deadlineMs = performance.now() + (demand.isFirst ? FIRST_ROUND_WAIT_MS : LONGEST_WAIT_MS);
    while (!signal.aborted) {
      if (this.fault !== undefined) throw this.fault;
      const entry = await this.#tryOpening({ heading, demand, signal }).catch((error: unknown) => {
        throw error instanceof RuntimeError && error.code === "storage_failed" ? asUnavailable(error) : error;
      });
      if (entry !== undefined) return entry;
      if (performance.now() > deadlineMs) {
        const problem = `What is left of the budget of the key "${heading.run.key}" is reserved by its runs in progress.`;
        const remedy = "Try again.";
        throw new RuntimeError({ code: "rate_limit_exceeded", problem, remedy, retryAfterSeconds: 1 });
      }
      await waitForOtherRounds();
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
  async #tryOpening(applicant: Applicant): Promise<OpenEntry | undefined> {
    const { keys, now } = this.#parts;
    const { run, model, countsIfLost } = applicant.heading;
    const started = now();
    const book = this.#pricesFor(model);
    const billed = book(model, started.toISOString());
    const key = run.key === null ? undefined : await keys.named(run.key);
    if (key?.revoked_at) throw new RuntimeError({ code: "invalid_api_key", problem: "That API key has been revoked." });
    const unpriced = key && findUnpricedService(key, applicant.demand, billed, book);
    if (unpriced) throw new RuntimeError(unpriced);
    const isAtProvider = countsIfLost !== undefined;
    const demand = { ...applicant.demand, isAtProvider };
    const round = { ...applicant, demand, key, started, book, prices: { billed, expected: billed } };
    return billed === undefined && isAtProvider ? this.#reserveAtProvidersCost(round) : this.#reserve(round);
  }

  /** Without a price, the provider's cost is the bill, and budgets go by what it has charged so far. */
  async #reserveAtProvidersCost(round: PricedRound): Promise<OpenEntry | undefined> {
    const { model } = round.heading;
    const rates = this.#providerRates.get(model) ?? new ProviderRates(this.#parts.ledger, model);
    this.#providerRates.set(model, rates);
    const quote = await rates.quote(typeof round.key?.budget_pico_usd === "string", round.started);
    if (quote === undefined) return undefined;
    let entry: OpenEntry | undefined;
    try {
      const { callRates = new Map() } = round.book;
      const prices = { billed: undefined, expected: quote.price && { ...quote.price, tools: callRates } };
      entry = await this.#reserve({ ...round, prices, onClose: quote.close });
      return entry;
    } finally {
      if (entry === undefined) quote.close(undefined);
    }
  }

  async #reserve(round: PricedRound): Promise<OpenEntry | undefined> {
    const { ledger } = this.#parts;
    const { heading, demand, signal, key, started, prices } = round;
    const price = prices.expected;
    const query = key && keyUsageQuery(key, started);
    let decision: LimitDecision = { kind: "go", room: ALL_ROOM };
    if (key && query) decision = checkLimits(key, await ledger.standing(query), demand, price, started);
    if (decision.kind === "go") {
      const reservedTokens = nextReservation(0, decision.room, demand);
      const started_at = started.toISOString();
      const blank = buildEntry(heading, undefined, prices, { started_at, ended_at: started_at });
      const most = maxSpending(demand, reservedTokens, price);
      const opening = { content: blank, isFirst: demand.isFirst, promptTokens: demand.inputTokens, most };
      const standing = await ledger.open(opening, query).catch((error: unknown) => {
        // The write may have succeeded anyway, and the round would then hold its reservation forever.
        if (isUnavailable(error)) this.#queueRetry(blank, () => ledger.withdraw(blank), error);
        throw error;
      });
      // Another round may have opened since the first read, so the limits are checked again as of the reservation.
      if (key && standing) decision = checkLimits(key, standing, demand, price, started);
      if (decision.kind === "go") {
        const { room } = decision;
        const isCovered = Math.min(reservedTokens, room.freeTokens) >= demand.maxOutputTokens;
        const terms = key && query && !isCovered ? { ledger, key, query, demand, price, signal } : undefined;
        const outputTokens = Math.min(
          demand.isUnstreamed ? reservedTokens : demand.maxOutputTokens,
          room.unspentTokens,
        );
        return this.#openEntry(round, blank, outputTokens, terms && new BudgetHold(terms, room, reservedTokens));
      }
      await this.#persist(blank, () => ledger.withdraw(blank));
    }
    if (decision.kind === "refuse") throw new RuntimeError(decision.problem);
    return undefined;
  }

  #openEntry(
    { heading, book, prices, onClose }: PricedRound,
    blank: EntryContent,
    outputTokens: number,
    hold: BudgetHold | undefined,
  ): OpenEntry {
    const { ledger, now, log } = this.#parts;
    const asServed = this.#asServed.get(book) ?? new AsServed(book, log);
    this.#asServed.set(book, asServed);
    const { started_at } = blank;
    const contentNow = (facts: RoundFacts | undefined): EntryContent => {
      // The clock may have been set back.
      const ended_at = [started_at, now().toISOString()].sort()[1] as string;
      const asked = { model: heading.model, price: prices.billed };
      const { model, price } = asServed.findBilledModel(asked, facts?.origin, started_at);
      const served = { billed: price, expected: price ?? prices.expected, callRates: book.callRates };
      return buildEntry({ ...heading, model }, facts, served, { started_at, ended_at });
    };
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
      get reservedTokens(): number {
        return hold?.reservedTokens ?? Infinity;
      },
      reserveMore: async (usedTokens) =>
        (await hold?.grow(usedTokens, contentNow(latest())).catch((error) => Promise.reject(asUnavailable(error)))) ??
        true,
      follow: (facts) => {
        [latest, notedTokens] = [facts, undefined];
        this.#following.set(note, this.#ticksPerSave);
        return note().catch((error: unknown) => Promise.reject(asUnavailable(error)));
      },
      close: (facts) => {
        this.#following.delete(note);
        const content = facts && contentNow(facts);
        onClose?.(content);
        return { content, written: this.#writeFinal(blank, content) };
      },
    };
  }

  async #writeFinal(blank: EntryContent, content: EntryContent | undefined): Promise<void> {
    const { ledger } = this.#parts;
    if (content === undefined) await this.#persist(blank, () => ledger.withdraw(blank));
    else if (!(await this.#persist(content, () => ledger.append(content)))) throw leaseLost();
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
    const { ledger, log } = this.#parts;
    if (ledger.lost !== undefined && !this.#hasLoggedLoss) log.error(ledger.lost.message);
    this.#hasLoggedLoss = ledger.lost !== undefined;
    this.#ticking ??= Promise.allSettled([...this.#saveDueProgress(), this.#retryWrites(), this.recover()]).then(() => {
      this.#ticking = undefined;
    });
  }
}
