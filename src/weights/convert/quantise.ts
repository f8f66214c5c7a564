export interface BlockFormat {
  readonly bits: 4 | 8;
  readonly blockSize: number;
  readonly searchesScales: boolean;
}

/** onnxruntime's layout: one scale for each block of a row, and levels centred on 2^(bits-1), low bits first. */
export interface Quantised {
  readonly levels: Uint8Array;
  readonly scales: Float32Array;
}

/** The levels at which a search tries a block's largest weight. The first is the plain choice, and wins a tie. */
const REACHES: readonly number[] = [-8, -8.6, -7.5, -7];

/** A block's largest weight goes to the negative end, which has one level more than the positive. */
export function quantise(weights: Float32Array, { bits, blockSize, searchesScales }: BlockFormat): Quantised {
  const centre = 2 ** (bits - 1);
  const levels = new Uint8Array((weights.length * bits) / 8);
  const scales = new Float32Array(weights.length / blockSize);
  const fit: Fit = { perLevel: 0, scale: 0 };
  for (let block = 0; block < scales.length; block += 1) {
    const start = block * blockSize;
    const end = start + blockSize;
    const largest = findLargest(weights, start, end);
    fit.perLevel = largest === 0 ? 0 : -centre / largest;
    fit.scale = largest / -centre;
    if (bits === 4 && searchesScales && largest !== 0) search(weights, start, end, largest, fit);
    const { perLevel } = fit;
    scales[block] = fit.scale;
    if (bits === 8) {
      for (let at = start; at < end; at += 1)
        levels[at] = Math.min(((weights[at] as number) * perLevel + 128.5) | 0, 255);
    } else {
      for (let at = start; at < end; at += 2) {
        const low = toNibble((weights[at] as number) * perLevel);
        levels[at >> 1] = low | (toNibble((weights[at + 1] as number) * perLevel) << 4);
      }
    }
  }
  return { levels, scales };
}

interface Fit {
  perLevel: number;
  scale: number;
}

/** Clamps by table, since a branch on random weights is mispredicted too often. */
const NIBBLES: Uint8Array = Uint8Array.from({ length: 32 }, (_, at) => Math.min(Math.max(at - 8, 0), 15));
const toNibble = (level: number): number => NIBBLES[(level + 16.5) & 31] as number;

export function findLargest(weights: Float32Array, start: number, end: number): number {
  let largest = 0;
  let size = 0;
  for (let at = start; at < end; at += 1) {
    const weight = weights[at] as number;
    if (Math.abs(weight) <= size) continue;
    largest = weight;
    size = Math.abs(weight);
  }
  return largest;
}

/** For levels q, the best scale is Σwq ÷ Σq², and it takes (Σwq)² ÷ Σq² off the squared error. */
function search(weights: Float32Array, start: number, end: number, largest: number, fit: Fit): void {
  let best = 0;
  for (let tried = 0; tried < REACHES.length; tried += 1) {
    const perLevel = (REACHES[tried] as number) / largest;
    let products = 0;
    let squares = 0;
    for (let at = start; at < end; at += 1) {
      const weight = weights[at] as number;
      const level = toNibble(weight * perLevel) - 8;
      products += weight * level;
      squares += level * level;
    }
    const gain = (products * products) / squares;
    if (gain <= best) continue;
    best = gain;
    fit.perLevel = perLevel;
    fit.scale = products / squares;
  }
}
