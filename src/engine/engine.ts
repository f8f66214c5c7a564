export interface Sampling {
  /** 0 takes the likeliest token. */
  readonly temperature: number;
  readonly topP: number;
  /** 0 keeps every token. */
  readonly topK: number;
  readonly seed?: number;
  /** Taken from the logit of each token that this round has generated: once, and once for each time. */
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  /** Added to the logits, by id. */
  readonly logitBias?: ReadonlyMap<number, number>;
}

/** Narrows a round's output, one token at a time. */
export interface Guide {
  /**
   * The ids that may come next: id `n` if bit `n % 32` of word `n >> 5` is set. It is asked with no id before the first
   * token, and then with each token sampled, but for the last. The caller may keep the array.
   */
  allowedAfter(id: number | undefined): Promise<Uint32Array>;
  /** Tokens that spell the text that must come next, as far as only one text may. They are a draft, and bind nobody. */
  forced?(): Promise<readonly number[]>;
  /** For an engine that masks by itself: the same rule in GBNF, and the request field that it comes from. */
  portable?(): string;
  readonly param?: string;
}

/** Log probabilities as the model gave them, before any bias, penalty, guide or temperature. */
export interface TokenScore {
  readonly logprob: number;
  /** The likeliest tokens at that position, best first. */
  readonly top: readonly { readonly id: number; readonly logprob: number }[];
}

export interface Generation {
  readonly prompt: readonly number[];
  /** At least 1, and no more than the context has left. */
  readonly maxTokens: number;
  readonly stopIds: readonly number[];
  readonly sampling: Sampling;
  readonly guide?: Guide;
  /** Phrases of the format: output that has begun one usually finishes it. An engine may draft from them. */
  readonly hints?: readonly (readonly number[])[];
  /** Asks for each token's score, with this many alternatives. */
  readonly topLogprobs?: number;
  /** Only the same owner's cache is reused, since a count of cached tokens tells what somebody has sent before. */
  readonly cacheOwner?: string | null;
}

export type EngineEvent =
  /** Sent once, before any token. `cachedTokens` of the prompt will not be computed; null if that is unknown. */
  (
    | { readonly type: "admitted"; readonly cachedTokens: number | null }
    /** What `admitted` left unknown. It may come at any later time, after the stop id too. */
    | { readonly type: "cached"; readonly cachedTokens: number }
    | { readonly type: "tokens"; readonly ids: readonly number[]; readonly scores?: readonly TokenScore[] }
  ) & {
    /** By the engine's own clock, on all events or none. A reader may get to an event long after it happened. */
    readonly atMs?: number;
  };

/** Token ids in, token ids out. An engine knows no prompt format. */
export interface Engine {
  readonly contextTokens: number;
  /** It makes use of `hints`. */
  readonly isDrafting?: boolean;
  /** Why it can no longer generate, once that is so. */
  readonly fault?: string;
  /**
   * Generates up to and including a stop id. When `signal` fires, the stream delivers every id already generated and
   * then ends, so that a reader who drains it has counted all the work. Until then the engine expects a next round,
   * and prefers to evict other caches than this one's.
   */
  generate(generation: Generation, signal: AbortSignal): AsyncIterable<EngineEvent>;
  close(): Promise<void>;
}
