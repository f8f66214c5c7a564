import { createHmac } from "node:crypto";
import { EventEmitter, on } from "node:events";
import { RuntimeError, toProblem } from "../../errors.ts";
import type { Engine, EngineEvent, Generation } from "../engine.ts";
import { EngineFailure, retryableError } from "./failures.ts";
import { OwnPrefixes } from "./own-prefixes.ts";
import type { Protocol, RemoteRequest } from "./protocol.ts";
import type { Replica } from "./replica.ts";
import type { Replicas } from "./replicas.ts";
import { parseEventData } from "./replies.ts";
import { constraintError, RoundAttempt, verifyGuide } from "./round.ts";
import { normalizeSampling } from "./sampling-limits.ts";

/** How many leading tokens choose the replica, for a prompt that has no assistant turn. */
const RAW_AFFINITY_TOKENS: number = 1024;

export interface RemoteParts {
  readonly protocol: Protocol;
  readonly replicas: Replicas;
  /** What each replica calls the model. */
  readonly models: ReadonlyMap<Replica, string | undefined>;
  readonly contextTokens: number;
  /** The ids between a user's turn and the model's. The prompt before their first use identifies a conversation. */
  readonly handOver: readonly number[];
  /** The HMAC key for cache salts, so that nobody else who can reach the engine can guess them. */
  readonly secret: Uint8Array;
}

/** A model that vLLM, SGLang or llama.cpp runs. */
export class RemoteEngine implements Engine {
  readonly contextTokens: number;
  readonly canScorePrompts: boolean;
  readonly replicas: Replicas;
  readonly #parts: RemoteParts;
  readonly #ownPrefixes: OwnPrefixes = new OwnPrefixes();

  constructor(parts: RemoteParts) {
    this.#parts = parts;
    this.contextTokens = parts.contextTokens;
    this.canScorePrompts = parts.protocol.canScorePrompts;
    this.replicas = parts.replicas;
  }

  get fault(): string | undefined {
    return this.replicas.fault;
  }

  generate(generation: Generation, signal: AbortSignal): AsyncIterable<EngineEvent> {
    const events = this.#readAhead(generation, signal);
    return generation.guide === undefined ? events : verifyGuide(events, generation.guide, generation.stopIds);
  }

  async close(): Promise<void> {
    this.replicas.close();
  }

  /** The server does not wait for a slow consumer, so events are buffered: a disconnect then loses no ids. */
  async *#readAhead(generation: Generation, signal: AbortSignal): AsyncGenerator<EngineEvent> {
    if (signal.aborted) return;
    const hangUp = new AbortController();
    const abort = (): void => hangUp.abort();
    signal.addEventListener("abort", abort);
    const queue = new EventEmitter().on("error", () => undefined);
    const queued = on(queue, "event", { close: ["end"] });
    let hasStopped = false;
    void this.#pump(generation, hangUp.signal, (event) => queue.emit("event", event))
      .then(
        () => queue.emit("end"),
        (error: unknown) => queue.emit("error", error),
      )
      .finally(() => signal.removeEventListener("abort", abort));
    try {
      for await (const [event] of queued as AsyncIterable<[EngineEvent]>) {
        hasStopped ||= event.type === "tokens" && generation.stopIds.includes(event.ids.at(-1) ?? -1);
        yield event;
      }
    } finally {
      // After a stop id the response is read to its end, which keeps the connection open for the next round.
      if (hasStopped) signal.removeEventListener("abort", abort);
      else abort();
    }
  }

  async #pump(generation: Generation, signal: AbortSignal, emit: (event: EngineEvent) => void): Promise<void> {
    const { protocol, replicas, models, secret } = this.#parts;
    const { prompt, guide, cacheOwner: owner = null } = generation;
    const salt = createHmac("sha256", secret)
      .update(owner ?? "")
      .digest("base64url");
    const sampling = normalizeSampling(generation.sampling);
    protocol.checkLimits?.(sampling);
    const order = { ...generation, sampling, salt, grammar: await guide?.portable?.() };
    const obstacle = order.grammar && protocol.obstacleTo?.(order.grammar);
    if (guide && obstacle) throw constraintError(guide, "invalid_value", `cannot be enforced: ${obstacle}.`);
    const isShared = owner !== null && !protocol.takesSalt;
    const maxCachedTokens = isShared ? this.#ownPrefixes.longest(owner, prompt) : prompt.length;
    let round: RoundAttempt | undefined;
    const describe = (): string => JSON.stringify(protocol.call({ ...order, model: undefined }).body);
    const route = { affinity: salt + this.#affinityPrefix(prompt), signal, describe };
    const attempts = replicas.attempts(route, (replica) => {
      round = new RoundAttempt(generation, maxCachedTokens);
      return this.#attempt(replica, { ...order, model: models.get(replica) }, round, signal);
    });
    try {
      for await (const event of attempts) {
        if (isShared && event.type === "tokens" && round?.isFull)
          this.#ownPrefixes.add(owner, prompt.concat(round.output));
        emit(event);
      }
      for (const event of round?.admission() ?? []) emit(event); // Cancelled during prefill.
    } catch (error) {
      const isRefusal = error instanceof EngineFailure && error.code === "invalid_value";
      if (guide === undefined || !isRefusal || !/grammar|ebnf|structur/i.test(error.message)) throw error;
      const quoting = (said: string): RuntimeError => constraintError(guide, error.code, `cannot be enforced. ${said}`);
      throw new EngineFailure(toProblem(quoting(error.message), error.code), quoting(error.forClients).message);
    } finally {
      if (isShared && round?.output.length && !round.isFull) this.#ownPrefixes.add(owner, prompt.concat(round.output));
    }
  }

  async *#attempt(
    replica: Replica,
    order: RemoteRequest,
    round: RoundAttempt,
    signal: AbortSignal,
  ): AsyncGenerator<EngineEvent> {
    const { protocol } = this.#parts;
    const read = protocol.reader(order, replica.url);
    try {
      for await (const message of replica.events({ ...protocol.call(order), signal })) {
        if (message.data === "[DONE]") continue;
        for (const report of await read(parseEventData(message, replica))) {
          yield* round.take(report);
          if (round.hasOverrun) return;
        }
      }
      if (!round.isFinished) throw retryableError(`The engine at ${replica.url} ended its reply early.`);
    } catch (error) {
      // Once every id has arrived, a lost connection can cost only the count of cached tokens.
      if (
        !(
          round.isFull &&
          (round.isFinished || round.output.length > 0) &&
          error instanceof RuntimeError &&
          error.code === "unavailable"
        )
      )
        throw error;
    }
  }

  #affinityPrefix(prompt: readonly number[]): string {
    const { handOver, replicas } = this.#parts;
    if (replicas.size === 1) return "";
    const end = prompt.findIndex((_, at) => handOver.every((id, offset) => prompt[at + offset] === id));
    return prompt.slice(0, end > 0 ? end : RAW_AFFINITY_TOKENS).join();
  }
}
