/**
 * Indices of GroupQueryAttention's inputs. If key and value are absent, `query` holds all three, concatenated. The
 * outputs are the result, then the present key and value.
 */
export const ATTENTION = {
  query: 0,
  key: 1,
  value: 2,
  pastKey: 3,
  pastValue: 4,
  lastPosition: 5,
  total: 6,
  cosines: 7,
  sines: 8,
  positions: 9,
  bias: 10,
  sinks: 11,
} as const;
