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

/** Rounds to the nearest half-precision numbers, ties to even. Undefined if one is too large. */
export function narrowFloats(floats: Float32Array): Uint16Array | undefined {
  const words = new Int32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = new Uint16Array(floats.length);
  for (let index = 0; index < floats.length; index += 1) {
    const word = words[index] as number;
    const size = word & 0x7fffffff;
    // Below 2^-14 the steps are even, and adding 2^52 makes the processor round to one of them.
    const half =
      size < 0x38800000
        ? Math.abs(floats[index] as number) * 2 ** 24 + 2 ** 52 - 2 ** 52
        : (size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13;
    if (half >= 0x7c00) return undefined;
    halves[index] = half | ((word >>> 16) & 0x8000);
  }
  return halves;
}
