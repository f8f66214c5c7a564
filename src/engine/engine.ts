export interface Sampling {
  /** 0 takes the likeliest token. */
  readonly temperature: number;
  readonly topP: number;
  /** 0 keeps every token. */
  readonly topK: number;
  readonly seed?: number;
}

export interface Generation {
  readonly prompt: readonly number[];
  /** At least 1, and no more than the context has left. */
  readonly maxTokens: number;
  readonly stopIds: readonly number[];
  readonly sampling: Sampling;
}

export type EngineEvent =
  /** Sent once, before any token. `cachedTokens` of the prompt will not be computed. */
  | { readonly type: "admitted"; readonly cachedTokens: number }
  | { readonly type: "tokens"; readonly ids: readonly number[] };

/** Token ids in, token ids out. An engine knows no prompt format. */
export interface Engine {
  readonly contextTokens: number;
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
