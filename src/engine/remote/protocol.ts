import type { Generation, Sampling, TokenScore } from "../engine.ts";
import type { HttpCall, Replica } from "./replica.ts";

/** A generation as a server needs it: with a grammar in place of the guide, and a salt in place of the owner. */
export interface RemoteRequest extends Omit<Generation, "guide" | "cacheOwner"> {
  readonly model: string | undefined;
  readonly grammar: string | undefined;
  readonly salt: string;
}

/** One event of a server's stream, in a form that is common to all protocols. */
export interface StreamUpdate {
  /** Only the ids that are new in this event. */
  readonly ids: readonly number[];
  readonly scores?: readonly TokenScore[];
  /** For the whole prompt but its first token. */
  readonly promptScores?: readonly TokenScore[];
  readonly promptTokens?: number;
  readonly cachedTokens?: number;
  /** The server's own count of its output so far, `ids` included. */
  readonly outputTokens?: number;
  /** `ids` are placeholders for tokens that the server counted but never sent. */
  readonly isGuess?: boolean;
  /** No more ids follow. */
  readonly isLast?: boolean;
}

/** What a server reports about itself. A gateway in front of it may hide any of this. */
export interface ServerInfo {
  /** What a request must call the model. */
  readonly model: string | undefined;
  /** What tells which model runs: its name there, then its base model's, then that of its weights. */
  readonly names: readonly (string | null | undefined)[];
  readonly contextTokens: number | undefined;
  /** The server's tokenization of the probe text. */
  readonly ids: readonly number[] | undefined;
}

/** The wire protocol of one kind of server. */
export interface Protocol {
  /** Whether the server keeps separate caches for requests with different salts. */
  readonly takesSalt: boolean;
  readonly canScorePrompts: boolean;
  describe(replica: Replica, model: string | undefined, text: string): Promise<ServerInfo>;
  /** Throws if the sampling is past a limit that the server does not check safely. */
  checkLimits?(sampling: Sampling): void;
  /** Why the server cannot enforce this grammar, in cases where it would not report that itself. */
  obstacleTo?(grammar: string): string | undefined;
  call(order: RemoteRequest): HttpCall;
  /** Returns a parser for the events of one stream. An event may yield no update, or several. */
  reader(order: RemoteRequest, url: string): (data: unknown) => StreamUpdate[] | Promise<StreamUpdate[]>;
}

export interface RemoteVocabulary {
  readonly size: number;
  readonly markers: ReadonlyMap<string, number>;
  bytesOf(id: number): Uint8Array | undefined;
  encode(pieces: readonly (string | number)[]): Promise<number[]>;
}

/** The fields that all three servers share. */
export const samplingFields = (sampling: Sampling): object => ({
  temperature: sampling.temperature,
  top_p: sampling.topP,
  top_k: sampling.topK || -1,
  min_p: 0,
  presence_penalty: sampling.presencePenalty ?? 0,
  frequency_penalty: sampling.frequencyPenalty ?? 0,
  logit_bias: sampling.logitBias?.size ? Object.fromEntries(sampling.logitBias) : undefined,
});
