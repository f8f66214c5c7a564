import { BlockTable } from "../../src/engine/onnx/packed/block-table.ts";
import { KeptWindows } from "../../src/engine/onnx/packed/kept-windows.ts";
import { layOutPool } from "../../src/engine/onnx/packed/pool-shape.ts";

/** Small enough for a float32 to hold exactly. */
const chain = (digest, id) => (Math.imul(digest ^ (digest >>> 11), 0x9e3779b1) + id + 1) & 0xffffff;
export const digestOf = (ids, digest = 0) => ids.reduce(chain, digest);

const WINDOW_TOKENS = 6;
/** A slot may hold a rejected draft, which the scheduler does not count. */
const UNCOUNTED_TOKENS = 16;

/** A full layer and one with a window, over the real block tables. Each position holds a digest of the tokens up to it. */
function newCache({ count, expect }, shape) {
  const { slots, blockTokens, fullBlocks, windowedBlocks } = shape;
  const layers = [fullBlocks, windowedBlocks].map((blocks) => ({
    table: new BlockTable(slots, blocks, blockTokens),
    digests: new Map(),
  }));
  const windows = new KeptWindows(shape, {
    copyPrefix: (from, to, tokens) => layers.reduce((shared, { table }) => table.share(from, to, shared), tokens),
    keepWindowed(slot, blocks) {
      if (blocks.length <= blocks.at(-1)) count("thinned window");
      layers[1].table.keep(slot, blocks);
    },
  });

  /** Returns the digest at each new position. */
  function write({ slot, ids, pastTokens }, isSpoilt) {
    const [full, windowed] = layers.map(({ table, digests }) => {
      const blocks = table.forWriting(slot, pastTokens, pastTokens + ids.length);
      const place = (position) => `${blocks[Math.floor(position / blockTokens)]} ${position % blockTokens}`;
      return { get: (at) => digests.get(place(at)), set: (at, digest) => digests.set(place(at), digest) };
    });
    for (let at = Math.max(pastTokens - WINDOW_TOKENS, 0); at < pastTokens; at += 1)
      expect(windowed.get(at) === full.get(at), "A step reads a window that is not in the cache.");
    return ids.map((id, index) => {
      const at = pastTokens + index;
      const digest = isSpoilt ? -1 : chain(at === 0 ? 0 : full.get(at - 1), id);
      for (const layer of [full, windowed]) layer.set(at, digest);
      return digest;
    });
  }
  return { windows, write };
}

/** A stepper whose row of logits is the digest at that position, so a row from a wrong cache is known at once. */
export function newDevice(world, { slots, contextTokens, poolShare, failureRate }) {
  const { chance, count, injects, expect } = world;
  const chunkTokens = chance.pick([8, 32, 128]);
  const poolTokens = Math.round(contextTokens * (1 + poolShare * (slots - 1)));
  const sizes = { blockTokens: chance.pick([1, 4, 4]), chunkTokens, windowTokens: WINDOW_TOKENS };
  const { windows, write } = newCache(world, layOutPool(sizes, { slots, contextTokens, poolTokens }));
  const caches = Array.from({ length: slots }, () => ({ tokens: 0, owner: undefined, job: undefined }));

  /** The scheduler would take an error for a fault of the device, and go on. */
  function withinPool(action) {
    try {
      const result = action();
      const heldTokens = caches.reduce((sum, { tokens }) => sum + Math.max(tokens - UNCOUNTED_TOKENS, 0), 0);
      expect(heldTokens <= poolTokens, "The slots hold more than the pool.");
      return result;
    } catch (error) {
      expect(false, `The pool failed: ${error.message}`);
      throw error;
    }
  }

  const device = {
    chunkTokens,
    poolTokens,
    limits: { slices: chance.between(1, 4), rows: chance.pick([4, 8, 32]) },
    isLost: false,
    caches,
    /** The prefix that the latest admission was given. */
    lastCopy: undefined,
    /** The slices of the latest step, and whether any step has failed since this was reset. */
    lastSlices: undefined,
    hasFailed: false,

    stepAll(slices) {
      const rows = slices.reduce((sum, slice) => sum + slice.rows, 0);
      expect(slices.length <= device.limits.slices && rows <= device.limits.rows, "A step is over its limits.");
      expect(new Set(slices.map(({ slot }) => slot)).size === slices.length, "Two jobs share a slot.");
      if (slices.length > 1) count("batched step");
      const fails = device.isLost || injects("failed step", failureRate);
      const results = withinPool(() => {
        windows.begin(slices);
        return slices.map((slice) => {
          const cache = caches[slice.slot];
          expect(slice.pastTokens <= cache.tokens, "A step goes on from tokens that are not in the cache.");
          cache.tokens = slice.pastTokens + slice.ids.length;
          const digests = write(slice, fails);
          return digests.slice(-slice.rows).map((digest) => Float32Array.of(digest));
        });
      });
      device.lastSlices = slices;
      device.hasFailed ||= fails;
      if (fails) throw new Error("The simulated device failed.");
      return results;
    },

    copyPrefix(from, to, most) {
      if (from !== to && (device.isLost || injects("failed copy", failureRate)))
        throw new Error("The simulated device failed.");
      if (caches[to].job !== undefined && most > 0) count("paused run that lost cache");
      const copy = () => {
        caches[to].tokens = windows.copyPrefix(from, to, most);
      };
      // A slot may be shortened while others are still too long.
      if (from === to) copy();
      else withinPool(copy);
      device.lastCopy = { tokens: caches[to].tokens, from: caches[from], to: caches[to] };
      return caches[to].tokens;
    },

    resumableTokens: (slot, tokens) => windows.resumableTokens(slot, tokens),
  };
  return device;
}
