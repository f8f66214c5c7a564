import { MAX_DRAFT_TOKENS, type Slice, type Stepper } from "./stepper.ts";

/** The largest step that fits the cache: a full prefill chunk, plus a token and a draft for every other slot. */
export function largestStep({ chunkTokens, limits, poolTokens }: Stepper, contextTokens: number): Slice[] {
  let spareTokens = poolTokens;
  return Array.from({ length: limits.slices }).flatMap((_, slot) => {
    const rows = Math.min(Math.floor((limits.rows + slot) / limits.slices), 1 + MAX_DRAFT_TOKENS);
    const tokens = Math.min(slot === 0 ? chunkTokens + rows - 1 : rows, contextTokens, spareTokens);
    spareTokens -= tokens;
    const ids = Array.from({ length: tokens }, (_, at) => at % 2);
    return tokens === 0 ? [] : [{ slot, ids, pastTokens: 0, rows: Math.min(rows, tokens) }];
  });
}
