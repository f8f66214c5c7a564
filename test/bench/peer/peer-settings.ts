/** llama.cpp's quickest settings among those tried. `--peer` runs any others beside them. */
const USUAL = {
  batchSize: 512,
  flashAttention: true,
  cacheType: "f16",
  unifiedCache: false,
  fullWindows: false,
  // Mapping is no quicker, and the weights that it repacks would be resident twice.
  mmap: false,
};

/** By model and row, where the usual ones are not the best. */
const BETTER = {
  small: {},
  "gpt-oss": {},
};

/** For node-llama-cpp's InputLookupTokenPredictor. */
export const LOOKUP = { patternLength: { min: 3, max: 16 }, predictionLength: { max: 4 } };

export const peerSettings = (model, row) => ({ ...USUAL, ...BETTER[model][row] });
