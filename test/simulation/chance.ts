import { seededRandom } from "../../src/engine/onnx/sampling/sampler.ts";

/** Every choice of a simulation comes from here. */
export function chanceOf(seed) {
  const random = seededRandom(seed);
  const between = (least, most) => least + Math.floor(random() * (most - least + 1));
  const pick = (choices) => choices[between(0, choices.length - 1)];
  return {
    random,
    between,
    pick,
    happens: (probability) => random() < probability,
    /** Cuts a list or a buffer into pieces, at any places. */
    cut(whole) {
      const pieces = [];
      for (let at = 0; at < whole.length; at += pieces.at(-1).length)
        pieces.push(whole.slice(at, at + between(1, whole.length - at)));
      return pieces;
    },
  };
}
