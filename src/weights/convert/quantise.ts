export const BLOCK_SIZE: number = 32;

/**
 * Rounds weights to the layout of MatMulNBits: one scale for each block of a row, and unsigned levels centred on
 * 2^(bits-1), packed from the low bits up. A block's largest weight takes the lowest level, which has no mirror image.
 */
export function quantise(weights: Float32Array, bits: 4 | 8): { levels: Uint8Array; scales: Float32Array } {
  const centre = 2 ** (bits - 1);
  const levels = new Uint8Array((weights.length * bits) / 8);
  const scales = new Float32Array(weights.length / BLOCK_SIZE);
  for (let block = 0; block < scales.length; block += 1) {
    const start = block * BLOCK_SIZE;
    let largest = 0;
    for (let index = start; index < start + BLOCK_SIZE; index += 1) {
      if (Math.abs(weights[index] as number) > Math.abs(largest)) largest = weights[index] as number;
    }
    scales[block] = largest / -centre;
    const perLevel = largest === 0 ? 0 : -centre / largest;
    for (let index = start; index < start + BLOCK_SIZE; index += 1) {
      const level = Math.min(((weights[index] as number) * perLevel + centre + 0.5) | 0, 2 * centre - 1);
      if (bits === 8) levels[index] = level;
      else levels[index >> 1] = (levels[index >> 1] as number) | (level << ((index & 1) * 4));
    }
  }
  return { levels, scales };
}
