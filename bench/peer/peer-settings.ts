/** llama.cpp's settings. `--peer` tries any others. */
export const USUAL = {
  batchSize: 512,
  flashAttention: true,
  cacheType: "f16",
  unifiedCache: false,
  fullWindows: false,
  // Mapping is no quicker, and the weights that it repacks would be resident twice.
  mmap: false,
  repack: true,
};

/** It starts at once, and is then about a seventh slower. */
const MAPPED = { mmap: true, repack: false };
const UNFUSED = { flashAttention: false };
/**
 * A batch of uneven slices is then computed whole, but attention passes over every sequence's cells. A cache the size
 * of the windows fills up with the cells of the shared prompt.
 */
const UNIFIED = { unifiedCache: true, fullWindows: true };
/** For node-llama-cpp's InputLookupTokenPredictor. Its defaults draft so freely that 87% is thrown away here. */
const LOOKUP = { lookup: { patternLength: { min: 4, max: 16 }, predictionLength: { max: 2 } } };

/** By model and row, the changes to the usual that won or came close, likeliest first. All run, and the quickest counts. */
export const CANDIDATES = {
  small: { prefill: [{}], decode: [UNFUSED, {}], streams: [{}, UNFUSED], agent: [{}, LOOKUP] },
  "gpt-oss": {
    full: [{}, UNFUSED],
    start: [{}, MAPPED],
    prefill: [{}, UNFUSED],
    decode: [UNFUSED, {}],
    streams: [{}],
    agent: [{}, { ...UNIFIED, ...LOOKUP }],
  },
};
