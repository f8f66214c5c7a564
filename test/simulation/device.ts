/** Small enough for a float32 to hold exactly. */
const chain = (digest, id) => (Math.imul(digest ^ (digest >>> 11), 0x9e3779b1) + id + 1) & 0xffffff;
export const digestOf = (ids, digest = 0) => ids.reduce(chain, digest);

/**
 * A stepper whose cache holds, at each position, a digest of all the tokens up to there. A row of logits is that digest,
 * so a row that was computed from a wrong cache is known at once.
 */
export function newDevice({ chance, count, injects, expect }, { slots, failureRate }) {
  const caches = Array.from({ length: slots }, () => ({ digests: [], owner: undefined }));
  const device = {
    chunkTokens: chance.pick([8, 32, 128]),
    limits: { slices: chance.between(1, 4), rows: chance.pick([4, 8, 32]) },
    isLost: false,
    /** The prefix that the latest admission was given. */
    lastCopy: undefined,

    stepAll(slices) {
      const rows = slices.reduce((sum, slice) => sum + slice.rows, 0);
      expect(slices.length <= device.limits.slices && rows <= device.limits.rows, "A step is over its limits.");
      expect(new Set(slices.map(({ slot }) => slot)).size === slices.length, "Two jobs share a slot.");
      if (slices.length > 1) count("batched step");
      const fails = device.isLost || injects("failed step", failureRate);
      const results = slices.map(({ slot, ids, pastTokens, rows: wanted }) => {
        const { digests } = caches[slot];
        expect(pastTokens <= digests.length, "A step goes on from tokens that are not in the cache.");
        digests.length = pastTokens;
        for (const id of ids) digests.push(fails ? -1 : chain(digests.at(-1) ?? 0, id));
        return digests.slice(-wanted).map((digest) => Float32Array.of(digest));
      });
      if (fails) throw new Error("The simulated device failed.");
      return results;
    },

    /** Like a paged cache, it sometimes keeps only whole blocks. */
    copyPrefix(from, to, most) {
      if (device.isLost || injects("failed copy", failureRate)) throw new Error("The simulated device failed.");
      const tokens = from !== to && chance.happens(0.3) ? most - (most % 4) : most;
      caches[to].digests = caches[from].digests.slice(0, tokens);
      device.lastCopy = { tokens, from: caches[from], to: caches[to] };
      return tokens;
    },
  };
  return device;
}
