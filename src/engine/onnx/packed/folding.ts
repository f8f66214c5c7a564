/**
 * onnxruntime's attention reads a KV head once for each query head that shares it, and at a long context those reads
 * are most of a decode step. Folding presents a group's query heads as extra positions of one head, so that the cache
 * is read once. Row `member * tokens + token` holds that member of each group. The first `tokens` rows carry the real
 * keys and values, and an attention bias masks what the other rows append.
 */
import { bytesPerElement } from "../session.ts";
import type { AttentionLayer } from "./pack-graph.ts";

/** Far below any score, and finite in float16: a block of nothing but infinities would give NaN. */
const MASKED = { value: -30_000, halfBits: 0xf753 } as const;
const HALF_SIGN: number = 0x8000;

export type Floats = Float32Array | Uint16Array;

/** A slice as attention sees it. With a sliding window, `pastTokens` counts only the tokens inside the window. */
export interface View {
  readonly tokens: number;
  readonly pastTokens: number;
}

export const groupSize = ({ heads, cacheHeads }: AttentionLayer): number => heads / cacheHeads;

/** A step's packed rows as 32-bit words, and the index of one slice's first row. */
export interface Rows {
  readonly words: Uint32Array;
  readonly address: bigint;
  readonly first: number;
}

export const wordsPerHead = ({ headSize, cache }: AttentionLayer): number =>
  (headSize * bytesPerElement(cache[0].element)) / 4;

/** This runs for each head of each layer, where making a view to copy from would cost more than the copy. */
function copy(source: Uint32Array, from: number, target: Uint32Array, to: number, words: number): void {
  for (let at = 0; at < words; at += 1) target[to + at] = source[from + at] as number;
}

/** `source` has rows of queries, keys and values. So has `target`, with as many query heads as cache heads. */
export function fold(layer: AttentionLayer, tokens: number, { words, first }: Rows, target: Uint32Array): void {
  const { heads, cacheHeads } = layer;
  const size = wordsPerHead(layer);
  // The extra rows would hold an earlier call's keys and values, and no bias can mask one that is not finite.
  target.fill(0, tokens * 3 * cacheHeads * size, tokens * 3 * heads * size);
  for (let token = 0; token < tokens; token += 1) {
    const row = (first + token) * (heads + 2 * cacheHeads);
    copy(words, (row + heads) * size, target, (token * 3 + 1) * cacheHeads * size, 2 * cacheHeads * size);
    for (let head = 0; head < heads; head += 1)
      copy(words, (row + head) * size, target, foldedOffset(layer, tokens, token, head, 3) * size, size);
  }
}

export function unfold(layer: AttentionLayer, tokens: number, source: Uint32Array, { words, first }: Rows): void {
  const size = wordsPerHead(layer);
  for (let token = 0; token < tokens; token += 1) {
    for (let head = 0; head < layer.heads; head += 1)
      copy(
        source,
        foldedOffset(layer, tokens, token, head, 1) * size,
        words,
        ((first + token) * layer.heads + head) * size,
        size,
      );
  }
}

/** A head's offset, counted in heads, in folded rows that are `parts * cacheHeads` heads wide. */
function foldedOffset(layer: AttentionLayer, tokens: number, token: number, head: number, parts: number): number {
  const group = groupSize(layer);
  return ((head % group) * tokens + token) * parts * layer.cacheHeads + Math.floor(head / group);
}

/**
 * Writes the bias, `[sinks ? cacheHeads : 1, rows, pastTokens + rows]`. A folded head has a single sink of 0, so each
 * query head's own sink is subtracted from its scores, which is equivalent.
 */
export function writeBias(layer: AttentionLayer, view: View, sinks: Floats | undefined, bias: Floats): void {
  const { tokens, pastTokens } = view;
  const group = groupSize(layer);
  const width = pastTokens + group * tokens;
  const isHalf = bias instanceof Uint16Array;
  const hidden = isHalf ? MASKED.halfBits : MASKED.value;
  for (let head = 0; head < (sinks === undefined ? group : layer.heads); head += 1) {
    const sink = sinks?.[head] ?? 0;
    const shown = isHalf ? sink ^ HALF_SIGN : -sink;
    for (let token = 0; token < tokens; token += 1) {
      const row = (head * tokens + token) * width;
      const end = pastTokens + token + 1;
      const start = layer.windowTokens === 0 ? 0 : Math.max(end - layer.windowTokens, 0);
      bias.fill(hidden, row, row + start);
      bias.fill(shown, row + start, row + end);
      bias.fill(hidden, row + end, row + width);
    }
  }
}
