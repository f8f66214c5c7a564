/** Damage to real samples. fast-check draws the edits, so a failure replays from its seed and shrinks to the fewest. */
import fc from "fast-check";
import { RuntimeError } from "../../src/errors.ts";

/** A long run takes as long as TEST_RUNS asks. */
export const UNTIMED = process.env.TEST_RUNS === undefined ? {} : { timeout: 0 };

/** The result, or undefined for a refusal that names its cause. Any other error is a fault. */
export async function unlessRefused(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof RuntimeError) || /call stack|Cannot (?:read prop|convert)/.test(error.message)) throw error;
    return undefined;
  }
}

const place = fc.noBias(fc.nat(2 ** 20));

/** One of `samples`, which are lists, with stretches cut out, doubled, or replaced by `parts`, or with its end lost. */
export function spliced(samples, parts) {
  const edit = fc.tuple(fc.constantFrom("put", "put", "put", "cut", "double", "end"), place, fc.nat(4), parts);
  const apply = (list, [kind, anywhere, length, part]) => {
    const at = anywhere % (list.length + 1);
    if (kind === "end") return list.slice(0, at);
    if (kind === "double") return list.toSpliced(at, 0, ...list.slice(at, at + length + 1));
    return kind === "cut" ? list.toSpliced(at, length + 1) : list.toSpliced(at, length >> 1, part);
  };
  return fc
    .tuple(fc.nat(samples.length - 1), fc.array(edit, { maxLength: 5 }))
    .map(([index, edits]) => edits.reduce(apply, samples[index]));
}

/** Text is edited by its words, numbers, markers and signs. */
export const splicedText = (samples, words) =>
  spliced(
    samples.map((text) => text.match(/<[|/\w]+>|\w+|./gsu)),
    fc.oneof({ weight: 5, arbitrary: fc.constantFrom(...words) }, fc.string({ unit: "binary", maxLength: 2 })),
  ).map((parts) => parts.join(""));

const AWKWARD = fc.constantFrom(
  ...[null, true, false, 0, -1, 0.5, 1e21, 1e308, 5e-324, 2 ** 31, 2 ** 53, "", "-1", "1e999", "NaN", "\ud800", "\0"],
  ...[[], {}, [[]], [null], { toString: 1 }, [{ toString: 1 }], "constructor", "__proto__"],
);

const placesIn = (value, path = []) => [
  path,
  ...(typeof value === "object" && value !== null
    ? Object.entries(value).flatMap(([key, child]) => placesIn(child, [...path, key]))
    : []),
];

function changedAt(value, [step, ...rest], change) {
  if (step === undefined) return change(value);
  const child = changedAt(value[step], rest, change);
  if (Array.isArray(value)) return value.toSpliced(Number(step), 1, ...(child === undefined ? [] : [child]));
  return Object.fromEntries(Object.entries({ ...value, [step]: child }).filter(([, it]) => it !== undefined));
}

/** One of `samples`, which are JSON, with values dropped, replaced, or added under one of `keys`. */
export function mutatedJson(samples, keys, values = []) {
  const parts = samples.flatMap((sample) => placesIn(sample).map((path) => path.reduce((it, key) => it[key], sample)));
  const known = [...parts, ...values];
  const value = fc.oneof(
    AWKWARD,
    place.map((at) => known[at % known.length]),
    ...(values.length > 0 ? [fc.constantFrom(...values)] : []),
  );
  const edit = fc.tuple(fc.constantFrom("replace", "add", "add", "drop"), place, fc.constantFrom(...keys), value);
  const apply = (root, [kind, anywhere, key, given]) => {
    const places = placesIn(root);
    const change = (old) => {
      if (kind === "drop") return undefined;
      if (kind === "replace" || typeof old !== "object") return given;
      return Array.isArray(old) ? [...old, given] : { ...old, [key]: given };
    };
    return changedAt(root, places[anywhere % places.length], change) ?? root;
  };
  return fc
    .tuple(place, fc.array(edit, { maxLength: 4 }))
    .map(([index, edits]) => edits.reduce(apply, samples[index % samples.length]));
}

export const chunkSizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });

/** Text or bytes in pieces of `sizes`, over and over. */
export function chunked(whole, sizes) {
  const chunks = [];
  for (let at = 0; at < whole.length; at += chunks.at(-1).length)
    chunks.push(whole.slice(at, at + sizes[chunks.length % sizes.length]));
  return chunks;
}
