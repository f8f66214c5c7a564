import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { EngineFailure, type HttpFailure, isRetryable } from "./failures.ts";
import { diedOnCall, FatalCalls, mayHaveKilled } from "./fatal-calls.ts";
import { Health, type HealthOptions } from "./health.ts";
import { type HttpCall, Replica, type Timeouts } from "./replica.ts";

const FIRST_BACK_OFF_MS: number = 250;
const MAX_BACK_OFF_MS: number = 8000;
/** A longer `Retry-After` is passed on to the client instead of being waited for. */
const MAX_WAIT_MS: number = 30_000;
/** A replica that is down is checked this often, however long the interval for healthy ones is. */
const RECHECK_MS: number = 5000;
const MAX_MOVED_CONVERSATIONS: number = 100_000;
/** A replica with this many more calls than another, and 1.5 times as many, is skipped despite its cache. */
const OVERLOAD_CALLS: number = 32;

export interface ReplicaOptions extends Timeouts, HealthOptions {
  readonly urls: readonly string[];
  readonly key: string | undefined;
  /** Attempts beyond one for each replica. */
  readonly retries: number;
  readonly healthSeconds: number;
}

/** The failed attempts at one call. */
export class Attempts {
  count: number = 0;
  lastFailure: EngineFailure | undefined;
  readonly failures: Map<Health, number> = new Map();
}

interface Route extends Pick<HttpCall, "signal"> {
  /** Calls with the same value go to the same replica. Without one, calls go round-robin. */
  readonly affinity?: string;
  /** Given by a caller that goes on from the failures of an earlier call. */
  readonly attempts?: Attempts;
  /** False after a failure that the caller has to record before it tries again. */
  mayRetry?(): boolean;
  /** All that the call asks for, as text, by which it is known if it comes again. */
  describe?(): string;
}

const sha256 = (text: string): Buffer => createHash("sha256").update(text).digest();

/** A pool of servers for one model, with routing, retries and failover. Its errors never hold the key. */
export class Replicas {
  readonly #all: readonly Health[];
  readonly #options: ReplicaOptions;
  readonly #checkers: readonly NodeJS.Timeout[];
  /** Conversations that failed over, so that their cache is not on the replica that their hash points to. */
  readonly #moved: LRUCache<string, Health> = new LRUCache({
    maxSize: MAX_MOVED_CONVERSATIONS,
    sizeCalculation: () => 1,
  });
  readonly #fatalCalls: FatalCalls = new FatalCalls();
  #turn: number = 0;

  private constructor(options: ReplicaOptions) {
    this.#options = options;
    this.#all = [...new Set(options.urls)].map((url) => new Health(new Replica(url, options.key, options), options));
    this.#checkers = [
      setInterval(() => this.check(), options.healthSeconds * 1000).unref(),
      setInterval(() => this.#recheckDown(), RECHECK_MS).unref(),
    ];
  }

  /** One replica must be up, and none may be the wrong server. The others join when they pass a check. */
  static async start(options: ReplicaOptions): Promise<Replicas> {
    const replicas = new Replicas(options);
    await replicas.check();
    const faults = replicas.#all.flatMap(({ fault }) => fault ?? []);
    const lasting = faults.find((fault) => !(fault instanceof RuntimeError && isRetryable(fault)));
    if (lasting === undefined && replicas.fault === undefined) {
      for (const { replica, fault } of replicas.#all)
        if (fault) options.log.warn({ url: replica.url, reason: errorMessage(fault) }, "engine is down");
      return replicas;
    }
    replicas.close();
    const remedy = "Start the engine and let it load its model, or check --engine-url.";
    throw lasting ?? new RuntimeError({ code: "unavailable", problem: faults.map(errorMessage).join(" "), remedy });
  }

  get size(): number {
    return this.#all.length;
  }

  /** Set while every replica fails its checks. The health route is public, so this holds no address. */
  get fault(): string | undefined {
    if (this.#all.some(({ fault }) => fault === undefined)) return undefined;
    return "No replica passes its health check; the log says why.";
  }

  async check(): Promise<void> {
    await Promise.all(this.#all.map((health) => health.check()));
  }

  /**
   * Retries `attempt` after a retryable failure, but only until it has yielded something, so it should yield nothing
   * before the first token. A call that a replica has died on is not retried. When the signal fires, the stream ends without an error.
   */
  async *attempts<T>(route: Route, attempt: (replica: Replica) => AsyncIterable<T>): AsyncGenerator<T> {
    const { affinity, signal, attempts = new Attempts(), mayRetry = () => true, describe } = route;
    if (describe && this.#fatalCalls.isRefused(describe)) throw diedOnCall();
    const key = this.#all.length > 1 && affinity !== undefined ? sha256(affinity).toString("base64") : undefined;
    const ranked = this.#rank(key);
    const { failures } = attempts;
    const noneUp = this.fault ?? "No engine is up.";
    let failure = attempts.lastFailure ?? new EngineFailure({ code: "unavailable", problem: noneUp }, noneUp);
    while (this.canRetry(attempts) && mayRetry()) {
      const next = this.#pickNext(ranked, failures);
      if (next === undefined) break;
      const { health, waitMs } = next;
      if (waitMs > MAX_WAIT_MS) {
        const pause = {
          code: failure.code,
          problem: "The engine has asked for a pause.",
          retryAfterSeconds: Math.ceil(waitMs / 1000),
        };
        if (failures.size === 0) throw new RuntimeError(pause);
        throw new EngineFailure({ ...pause, problem: failure.message }, failure.forClients);
      }
      if (waitMs > 0) await sleep(waitMs, undefined, { signal }).catch(() => undefined);
      if (signal?.aborted) return;
      if (health.replica.isClosed) break;
      const wasUp = health.fault === undefined;
      let hasBegun = false;
      health.running += 1;
      try {
        for await (const value of attempt(health.replica)) {
          if (!hasBegun && key !== undefined && health !== ranked[0]) this.#moved.set(key, health);
          hasBegun = true;
          health.hasAnswered = true;
          yield value;
        }
        return;
      } catch (error) {
        if (signal?.aborted) return;
        failure = this.#recordFailure(health, error);
        const hasDied = wasUp && (await this.#hasDiedOn(health, error as HttpFailure));
        if (hasDied && describe) this.#fatalCalls.add(describe(), health.lostCalls === 1);
        if (hasBegun || !isRetryable(failure)) throw failure;
        if (hasDied) throw diedOnCall();
        failures.set(health, (failures.get(health) ?? 0) + 1);
        attempts.count += 1;
        attempts.lastFailure = failure;
      } finally {
        health.running -= 1;
      }
    }
    throw failure;
  }

  canRetry({ count }: Attempts): boolean {
    return count < this.#all.length + this.#options.retries;
  }

  close(): void {
    for (const checker of this.#checkers) clearInterval(checker);
    for (const { replica } of this.#all) replica.close();
  }

  #recheckDown(): void {
    for (const health of this.#all) if (health.fault !== undefined) void health.check();
  }

  /** Rendezvous hashing: processes agree on the order, and a lost replica moves only its own conversations. */
  #rank(key: string | undefined): Health[] {
    if (key === undefined) {
      this.#turn = (this.#turn + 1) % this.#all.length;
      return [...this.#all.slice(this.#turn), ...this.#all.slice(0, this.#turn)];
    }
    const moved = this.#moved.get(key);
    const weigh = (health: Health): number =>
      health === moved ? 2 ** 32 : sha256(key + health.replica.url).readUInt32BE();
    return this.#all
      .map((health) => ({ health, weight: weigh(health) }))
      .sort((a, b) => b.weight - a.weight)
      .map(({ health }) => health);
  }

  /** Of the replicas that are up, the one that can be asked soonest. Ties go by rank. */
  #pickNext(ranked: Health[], failures: ReadonlyMap<Health, number>): { health: Health; waitMs: number } | undefined {
    const up = ranked.filter(({ fault }) => fault === undefined);
    const waits = (up.length > 0 ? up : ranked.filter(({ isVetted }) => isVetted)).map((health) => {
      const failed = failures.get(health) ?? 0;
      const backOffMs = failed === 0 ? 0 : Math.min(MAX_BACK_OFF_MS, FIRST_BACK_OFF_MS * 2 ** (failed - 1));
      // The jitter keeps the runs that failed together from coming back together.
      return { health, waitMs: Math.max(backOffMs * (1 - Math.random() / 4), health.notBeforeMs - performance.now()) };
    });
    const fewest = Math.min(...waits.map(({ health }) => health.running));
    const penalty = ({ isSuspect, running }: Health): number =>
      isSuspect ? 2 : Number(running >= Math.max(fewest + OVERLOAD_CALLS, fewest * 1.5));
    return waits.sort((a, b) => a.waitMs - b.waitMs || penalty(a.health) - penalty(b.health))[0];
  }

  /** A single replica has no other to protect, and may be restarting, so its calls are retried as usual. */
  async #hasDiedOn(health: Health, error: HttpFailure): Promise<boolean> {
    if (this.#all.length === 1 || !mayHaveKilled(error)) return false;
    health.lostCalls += 1;
    await health.checkAgain();
    return health.fault !== undefined;
  }

  #recordFailure(health: Health, error: unknown): EngineFailure {
    const failure = health.replica.redactError(error);
    if (!isRetryable(failure) || health.replica.isClosed) return failure;
    this.#options.log.warn({ url: health.replica.url, reason: failure.message }, "a call to the engine failed");
    if (failure.retryAfterSeconds !== undefined) {
      health.notBeforeMs = performance.now() + failure.retryAfterSeconds * 1000;
    } else if (failure.code === "unavailable") {
      health.isSuspect = true;
      void health.check();
    }
    return failure;
  }
}
