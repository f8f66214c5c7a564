/** The value of an IEEE half-precision number, from its bits. Node 20 has no Float16Array. */
function halfValue(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0x1f) return fraction === 0 ? sign * Number.POSITIVE_INFINITY : Number.NaN;
  return sign * (exponent === 0 ? fraction * 2 ** -24 : (1024 + fraction) * 2 ** (exponent - 25));
}

let table: Float32Array | undefined;

/** Every half-precision number, indexed by its bits. */
export function halfValues(): Float32Array {
  table ??= Float32Array.from({ length: 0x10000 }, (_, bits) => halfValue(bits));
  return table;
}

export function widenHalves(halves: Uint16Array): Float32Array {
  const [values, floats] = [halfValues(), new Float32Array(halves.length)];
  for (let index = 0; index < halves.length; index += 1) floats[index] = values[halves[index] as number] as number;
  return floats;
}
