import { type HttpFailure, retryableError } from "../../engine/remote/failures.ts";
import type { HttpCall, Replica } from "../../engine/remote/replica.ts";
import type { Replicas } from "../../engine/remote/replicas.ts";
import { parseJson } from "../../parse-json.ts";
import {
  EMPTY_CHUNK,
  hasOutput,
  parseChatChunk,
  parseErrorEvent,
  toUpstreamError,
  type UpstreamChunk,
} from "./chunks.ts";
import { buildChatBody, type ChatDialect, type ChatRound, type ReasoningField } from "./request.ts";

export interface UpstreamOptions extends Omit<ChatDialect, "model" | "reasoningField"> {
  /** What stands between a server's root and `/chat/completions`. */
  readonly basePath: string;
  readonly contextTokens: number;
  /** What that server calls the model. */
  modelOn(replica: Replica): string;
}

/** The servers that answer Chat Completions for one model. */
export class ChatUpstream {
  readonly contextTokens: number;
  readonly #replicas: Replicas;
  readonly #options: UpstreamOptions;
  /** Servers accept only their own field name, so reasoning is sent back under the name that it arrived in. */
  #reasoningField: ReasoningField = "reasoning";

  constructor(replicas: Replicas, terms: UpstreamOptions) {
    this.#replicas = replicas;
    this.#options = terms;
    this.contextTokens = terms.contextTokens;
  }

  get fault(): string | undefined {
    return this.#replicas.fault;
  }

  /**
   * The first chunk signals that the round may have cost something, and no retry follows it. So an empty chunk is also
   * yielded on a cancellation after the request was sent, and on a reply that cannot be parsed.
   */
  complete(round: ChatRound, signal: AbortSignal): AsyncGenerator<UpstreamChunk> {
    const { basePath, modelOn, ...dialect } = this.#options;
    const { instructions, turns } = round.sent;
    const affinity = JSON.stringify([round.cacheOwner, instructions, turns[0]?.text]);
    return this.#replicas.attempts({ affinity, signal }, (replica) => {
      const body = buildChatBody(round, { ...dialect, model: modelOn(replica), reasoningField: this.#reasoningField });
      return this.#attempt(replica, { path: `${basePath}/chat/completions`, body, signal });
    });
  }

  async close(): Promise<void> {
    this.#replicas.close();
  }

  async *#attempt(replica: Replica, call: HttpCall): AsyncGenerator<UpstreamChunk> {
    let isFinished = false;
    /** Usage without output is held back, since an attempt that has generated nothing may still be retried. */
    let held: UpstreamChunk[] = [];
    try {
      for await (const chunk of this.#options.stream ? readStream(replica, call) : readWhole(replica, call)) {
        this.#reasoningField = chunk.reasoningField ?? this.#reasoningField;
        isFinished ||= chunk.finish !== undefined;
        if (isFinished || hasOutput(chunk) || chunk.report?.outputTokens) yield* [...held.splice(0), chunk];
        else if (chunk.report !== undefined) held = [chunk];
        if (chunk.failure !== undefined) throw chunk.failure;
      }
      if (!isFinished) throw retryableError(`The engine at ${replica.url} ended its reply without a finish_reason.`);
    } catch (error) {
      const isCancelled = call.signal?.aborted === true;
      if (isCancelled || (error as HttpFailure).status === 200) yield EMPTY_CHUNK;
      // A finished answer is kept even if the stream fails before its usage arrives.
      if (!isCancelled && !isFinished) throw error;
    }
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
