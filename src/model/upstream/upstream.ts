import { type HttpFailure, isRetryable, retryableError } from "../../engine/remote/failures.ts";
import type { HttpCall, Replica } from "../../engine/remote/replica.ts";
import type { Attempts, Replicas } from "../../engine/remote/replicas.ts";
import { checkVllmLimits } from "../../engine/remote/sampling-limits.ts";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import type { UpstreamOrigin } from "../../usage/counts.ts";
import {
  EMPTY_CHUNK,
  hasOutput,
  parseChatChunk,
  parseErrorEvent,
  toRejectionChunk,
  toUpstreamError,
  type UpstreamChunk,
} from "./chunks.ts";
import type { UpstreamContext } from "./context.ts";
import { InlineReasoning } from "./inline-reasoning.ts";
import { buildChatBody, type ChatDialect, type ChatRound, type ReasoningField } from "./request.ts";

export interface UpstreamOptions extends Omit<ChatDialect, "model" | "reasoningField"> {
  /** What stands between a server's root and `/chat/completions`. */
  readonly basePath: string;
  readonly context: UpstreamContext;
  /** The model's template ends a prompt with an open `<think>`. */
  readonly opensThinking: boolean;
  /** What that server calls the model. */
  modelOn(replica: Replica): string;
}

/** These say that the server turned the request away. Any other 5xx may come after the work was done. */
const TURNED_AWAY: readonly number[] = [501, 503, 529];

function mayBeCharged({ status, wasNeverSent }: HttpFailure): boolean {
  if (status === undefined) return !wasNeverSent;
  return status === 408 || (status >= 500 && !TURNED_AWAY.includes(status));
}

const mergeOrigin = (earlier: UpstreamOrigin, later: UpstreamOrigin = {}): UpstreamOrigin => ({
  id: earlier.id ?? later.id,
  model: later.model ?? earlier.model,
  serviceTier: later.serviceTier ?? earlier.serviceTier,
});

/** The servers that answer Chat Completions for one model. */
export class ChatUpstream {
  readonly context: UpstreamContext;
  readonly #replicas: Replicas;
  readonly #options: UpstreamOptions;
  /** Servers accept only their own field name, so reasoning is sent back under the name that it arrived in. */
  #reasoningField: ReasoningField = "reasoning";

  constructor(replicas: Replicas, terms: UpstreamOptions) {
    this.#replicas = replicas;
    this.#options = terms;
    this.context = terms.context;
  }

  get contextTokens(): number {
    return this.context.tokens;
  }

  get fault(): string | undefined {
    return this.#replicas.fault;
  }

  get isStreamed(): boolean {
    return this.#options.stream;
  }

  /**
   * The first chunk signals that the round may have cost something, and no retry follows it here. So an empty chunk is
   * also yielded on a cancellation after the request was sent, on a reply that cannot be parsed, and for a lost attempt.
   * The caller retries that one as a new round, with the same `attempts`.
   */
  async *complete(round: ChatRound, attempts: Attempts, signal: AbortSignal): AsyncGenerator<UpstreamChunk> {
    const { basePath, modelOn, ...dialect } = this.#options;
    checkVllmLimits(round.sampling);
    const { instructions, turns } = round.sent;
    const affinity = JSON.stringify([round.cacheOwner, instructions, turns[0]?.text]);
    let lost: UpstreamChunk | undefined;
    const describe = (): string =>
      JSON.stringify([round.cacheOwner, buildChatBody(round, { ...dialect, model: "", reasoningField: "reasoning" })]);
    const route = { affinity, signal, attempts, describe, mayRetry: () => lost === undefined };
    let failure: unknown;
    let asked: Replica | undefined;
    try {
      yield* this.#replicas.attempts(route, (replica) => {
        asked = replica;
        const body = buildChatBody(round, {
          ...dialect,
          model: modelOn(replica),
          reasoningField: this.#reasoningField,
        });
        return this.#attempt(
          replica,
          { path: `${basePath}/chat/completions`, body, signal },
          (chunk) => (lost = chunk),
        );
      });
    } catch (error) {
      failure = error;
    }
    const retries = failure instanceof RuntimeError && isRetryable(failure) && this.#replicas.canRetry(attempts);
    if (lost !== undefined) yield { ...lost, afterLoss: retries ? "retry" : "fail" };
    if (failure !== undefined) throw failure;
    if (asked !== undefined && !signal.aborted) await this.context.refresh(asked);
  }

  async close(): Promise<void> {
    this.#replicas.close();
  }

  async *#attempt(
    replica: Replica,
    call: HttpCall,
    onLoss: (chunk: UpstreamChunk) => void,
  ): AsyncGenerator<UpstreamChunk> {
    let hasBegun = false;
    let isFinished = false;
    let origin: UpstreamOrigin = {};
    /** What comes without output is held back, since an attempt that has generated nothing may still be retried. */
    const held: UpstreamChunk[] = [];
    const received = this.#options.stream ? readStream(replica, call) : readWhole(replica, call);
    try {
      for await (const chunk of interpret(received, new InlineReasoning(this.#options.opensThinking))) {
        this.#reasoningField = chunk.reasoningField ?? this.#reasoningField;
        origin = mergeOrigin(origin, chunk.origin);
        isFinished ||= chunk.finish !== undefined;
        if (isFinished || hasOutput(chunk) || chunk.report?.outputTokens) {
          hasBegun = true;
          yield* [...held.splice(0), { ...chunk, origin }];
        } else if (chunk.report !== undefined || Object.keys(chunk.returnedFields ?? {}).length > 0) held.push(chunk);
        if (chunk.failure !== undefined) throw chunk.failure;
      }
      if (!isFinished) throw retryableError(`The engine at ${replica.url} ended its reply without a finish_reason.`);
    } catch (error) {
      const isCancelled = call.signal?.aborted === true;
      if (isCancelled || (error as HttpFailure).status === 200) yield { ...EMPTY_CHUNK, origin };
      else if (!hasBegun && mayBeCharged(error as HttpFailure))
        onLoss({ ...EMPTY_CHUNK, origin, report: held.findLast(({ report }) => report?.inputTokens)?.report });
      // A finished answer is kept even if the stream fails before its usage arrives.
      if (!isCancelled && !isFinished) throw error;
    }
  }
}

/** Takes reasoning out of the content, and ends the reply normally at an error that is the model's mistake. */
async function* interpret(
  chunks: AsyncIterable<UpstreamChunk>,
  inline: InlineReasoning,
): AsyncGenerator<UpstreamChunk> {
  try {
    for await (const chunk of chunks) {
      const { rejection } = (chunk.failure && toRejectionChunk(chunk.failure)) ?? {};
      if (rejection) return yield { ...inline.split(chunk), rejection, finish: "stop", failure: undefined };
      yield inline.split(chunk);
    }
    yield inline.flush();
  } catch (error) {
    yield inline.flush();
    const last = toRejectionChunk(error as HttpFailure);
    if (last === undefined) throw error;
    yield last;
  }
}

async function* readStream(replica: Replica, call: HttpCall): AsyncGenerator<UpstreamChunk> {
  const events = replica.events(call);
  let isDone = false;
  try {
    for (let step = await events.next(); !step.done; step = await events.next()) {
      const { event, data } = step.value;
      if (event === "error") throw toUpstreamError(parseErrorEvent(data), replica);
      isDone = data.trim() === "[DONE]";
      if (isDone) return yield { ...EMPTY_CHUNK, finish: "stop" };
      if (event !== "ping" && data.trim() !== "") yield parseChatChunk(parseJson(data), replica);
    }
  } finally {
    // The connection can be used again only if the body is read to its end, and the round need not wait for that.
    void Promise.allSettled([isDone && events.next(), events.return(undefined)]);
  }
}

async function* readWhole(replica: Replica, call: HttpCall): AsyncGenerator<UpstreamChunk> {
  const chunk = parseChatChunk(await replica.json(call), replica);
  const calls = chunk.calls.map((each, index) => ({ ...each, index }));
  yield { ...chunk, calls, finish: chunk.failure ? undefined : (chunk.finish ?? "stop") };
}
