export interface Sampling {
  /** 0 takes the likeliest token. */
  readonly temperature: number;
  readonly topP: number;
  /** 0 keeps every token. */
  readonly topK: number;
  readonly seed?: number;
  /** Subtracted from the logit of each token generated in this round: presence once, frequency per occurrence. */
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  /** Added to the logits, by id. */
  readonly logitBias?: ReadonlyMap<number, number>;
}

/** Constrains a round's output with a token mask for each step. */
export interface Guide {
  /**
   * The mask of ids that may come next: id `n` is allowed if bit `n % 32` of word `n >> 5` is set. Called with no id
   * before the first token, then with each sampled token except the last. The caller may keep the array.
   */
  allowedAfter(id: number | undefined): Promise<Uint32Array>;
  /** The tokens of the text that the grammar forces next. They are only a draft for speculative decoding. */
  forced?(): Promise<readonly number[]>;
  /** For an engine that applies its own mask: the same grammar in GBNF, and the request field that it comes from. */
  portable?(): string | Promise<string>;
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
  /** No more than the context has left. At least 1, unless the prompt is scored. */
  readonly maxTokens: number;
  readonly stopIds: readonly number[];
  readonly sampling: Sampling;
  readonly guide?: Guide;
  /** Token sequences that the prompt format repeats often. An engine may use them as speculative drafts. */
  readonly hints?: readonly (readonly number[])[];
  /** Asks for each token's score, with this many alternatives. */
  readonly topLogprobs?: number;
  /** Asks for the scores of the prompt's tokens too. It comes with `topLogprobs`, and only if `canScorePrompts`. */
  readonly scoresPrompt?: boolean;
  /** Only the same owner's cache is reused, since a count of cached tokens reveals earlier prompts. */
  readonly cacheOwner?: string | null;
}

/** Sent while a prompt that takes several steps is being computed. `doneTokens` includes the cached ones, and only grows. */
export interface PromptProgress {
  readonly type: "promptProgress";
  readonly doneTokens: number;
  readonly totalTokens: number;
}

export type EngineEvent =
  /** Sent once, before any token. `cachedTokens` of the prompt will not be computed; null if that is unknown. */
  (
    | { readonly type: "admitted"; readonly cachedTokens: number | null }
    /** The cached count, if `admitted` had none. It may come at any later time, even after the stop id. */
    | { readonly type: "cached"; readonly cachedTokens: number }
    | PromptProgress
    /** The next scores of the prompt, from its second token on. All come after `admitted`, and before any `tokens`. */
    | { readonly type: "promptScores"; readonly scores: readonly TokenScore[] }
    | { readonly type: "tokens"; readonly ids: readonly number[]; readonly scores?: readonly TokenScore[] }
  ) & {
    /** The engine's timestamp, on all events or none. A consumer may read an event long after it happened. */
    readonly atMs?: number;
  };

/** Token ids in, token ids out. An engine knows no prompt format. */
export interface Engine {
  readonly contextTokens: number;
  /** Whether the engine uses `hints`. */
  readonly isDrafting?: boolean;
  /** Whether the engine takes `scoresPrompt`. */
  readonly canScorePrompts?: boolean;
  /** Set once the engine can no longer generate, to the reason. */
  readonly fault?: string;
  /**
   * Generates up to and including a stop id. When `signal` fires, the stream delivers every id already generated and
   * then ends, so that a consumer that drains it has counted all the work. Until then the engine expects another round,
   * and evicts other caches before this one.
   */
  generate(generation: Generation, signal: AbortSignal): AsyncIterable<EngineEvent>;
  /** Resolves when nothing is being generated. Events that are not yet read can still be, after `close` too. */
  whenIdle?(): Promise<void>;
  close(): Promise<void>;
}
