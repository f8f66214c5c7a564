/** Both ends are included. */
export type Range = readonly [first: number, last: number];

/** Code points, as ranges in order that do not touch. */
export type CharSet = readonly Range[];

/** Surrogates are left out: UTF-8 cannot hold them. */
export const ALL_CHARACTERS: CharSet = [
  [0, 0xd7ff],
  [0xe000, 0x10ffff],
];

export const ASCII: CharSet = [[0, 0x7f]];
export const BEYOND_ASCII: CharSet = [
  [0x80, 0xd7ff],
  [0xe000, 0x10ffff],
];

export function union(...sets: readonly (readonly Range[])[]): CharSet {
  const merged: [number, number][] = [];
  for (const [first, last] of sets.flat().sort((a, b) => a[0] - b[0])) {
    const previous = merged.at(-1);
    if (previous !== undefined && first <= previous[1] + 1) previous[1] = Math.max(previous[1], last);
    else merged.push([first, last]);
  }
  return merged;
}

function complement(set: CharSet): CharSet {
  const starts = [0, ...set.map(([, last]) => last + 1)];
  return starts.map((first, at): Range => [first, (set[at]?.[0] ?? 0x110000) - 1]).filter(([a, b]) => a <= b);
}

export const difference = (set: CharSet, taken: CharSet): CharSet => complement(union(complement(set), taken));

export const intersection = (a: CharSet, b: CharSet): CharSet => difference(a, complement(b));

export const toCharSet = (characters: string): CharSet =>
  union(Array.from(characters, (it): Range => [it.codePointAt(0) ?? 0, it.codePointAt(0) ?? 0]));

/** What `\s` matches. */
export const SPACES: CharSet = union(
  [[0x2000, 0x200a]],
  toCharSet("\t\n\v\f\r \u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"),
);

export const setSize = (set: CharSet): number => set.reduce((size, [first, last]) => size + last - first + 1, 0);
