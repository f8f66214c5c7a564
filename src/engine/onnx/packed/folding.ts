/**
 * onnxruntime's attention reads a cache head once for each of the query heads that share it, and that reading is most
 * of a decode at a long context. Folding presents those query heads as further positions of one head, so that the cache
 * is read once. Row `member * tokens + token` has that member of each group; the first `tokens` rows carry the real keys and
 * values, and a bias hides what the other rows append.
 */
import type { AttentionLayer } from "./pack-graph.ts";

/** Far below any score, and finite in float16: a block of nothing but infinities would give NaN. */
const HIDDEN = { value: -30_000, halfBits: 0xf753 } as const;
const HALF_SIGN: number = 0x8000;

export type Floats = Float32Array | Uint16Array;

/** A slice as attention sees it. Of a window's past, only what the window reaches is in view. */
export interface View {
  readonly tokens: number;
  readonly pastTokens: number;
}

export const groupOf = ({ heads, cacheHeads }: AttentionLayer): number => heads / cacheHeads;

/** `source` has rows of queries, keys and values. So has `target`, with as many query heads as cache heads. */
export function fold(layer: AttentionLayer, tokens: number, source: Uint8Array, target: Uint8Array): void {
  const { heads, cacheHeads } = layer;
  const headBytes = source.length / tokens / (heads + 2 * cacheHeads);
  for (let token = 0; token < tokens; token += 1) {
    const row = token * (heads + 2 * cacheHeads);
    const keysAndValues = source.subarray((row + heads) * headBytes, (row + heads + 2 * cacheHeads) * headBytes);
    target.set(keysAndValues, (token * 3 + 1) * cacheHeads * headBytes);
    for (let head = 0; head < heads; head += 1) {
      const query = source.subarray((row + head) * headBytes, (row + head + 1) * headBytes);
      target.set(query, placeOf(layer, tokens, token, head, 3) * headBytes);
    }
  }
}

export function unfold(layer: AttentionLayer, tokens: number, source: Uint8Array, target: Uint8Array): void {
  const headBytes = target.length / tokens / layer.heads;
  for (let token = 0; token < tokens; token += 1) {
    for (let head = 0; head < layer.heads; head += 1) {
      const start = placeOf(layer, tokens, token, head, 1) * headBytes;
      target.set(source.subarray(start, start + headBytes), (token * layer.heads + head) * headBytes);
    }
  }
}

/** In heads, among folded rows of `parts` times the cache's heads. */
function placeOf(layer: AttentionLayer, tokens: number, token: number, head: number, parts: number): number {
  const group = groupOf(layer);
  return ((head % group) * tokens + token) * parts * layer.cacheHeads + Math.floor(head / group);
}

/**
 * Writes `[sinks ? cacheHeads : 1, rows, pastTokens + rows]`. A folded head has one sink, of 0, and each member's own is
 * taken from its scores instead, which comes to the same.
 */
export function writeBias(layer: AttentionLayer, view: View, sinks: Floats | undefined, bias: Floats): void {
  const { tokens, pastTokens } = view;
  const group = groupOf(layer);
  const width = pastTokens + group * tokens;
  const isHalf = bias instanceof Uint16Array;
  const hidden = isHalf ? HIDDEN.halfBits : HIDDEN.value;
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
