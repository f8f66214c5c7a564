/** What a quiet key is owed by the engine, whatever the others send. It knows only the jobs' events and the device's steps. */

/** After this many steps, a job that has had no room goes first, and the shares no longer hold. */
const PATIENCE_STEPS = 1024;

export function watchFairness({ count, expect }, device) {
  /** Those that have not ended. */
  const jobs = new Map();
  const hasSlot = ({ id }) => device.caches.some(({ job }) => job === id);
  const countKeys = (some) => new Set(some.map(({ key }) => key)).size;

  /** Its key has no other job, and it fits in an equal share of the pool. */
  const isQuiet = (job, all) =>
    all.every((other) => other === job || other.key !== job.key) && job.tokens <= device.poolTokens / countKeys(all);

  function checkWaiting(job, all) {
    const seated = all.filter(hasSlot);
    expect(seated.length === device.caches.length, `A quiet key waits for room in the pool, with job ${job.id}.`);
    expect(countKeys(seated) === seated.length, "A quiet key waits for a slot while another has several.");
  }

  /** Only a step that could hold every job must serve them all. */
  function checkPrefill(job, all) {
    if (all.filter(hasSlot).length > device.limits.slices) return;
    const slice = device.lastSlices?.find(({ slot }) => device.caches[slot].job === job.id);
    const shareTokens = Math.floor(device.chunkTokens / countKeys(all));
    expect(slice?.ids.length >= shareTokens, `A quiet key waits for room in a step, with job ${job.id}.`);
  }

  return {
    submit: (id, key, tokens) => jobs.set(id, { id, key, tokens, steps: 0 }),

    note(id, { type }) {
      if (type === "displaced") count("displaced run");
      if (type === "tokens") jobs.get(id).hasBegun = true;
      if (type === "done" || type === "failed") jobs.delete(id);
    },

    /** Takes a step, and checks the quiet jobs that still have no token after it. */
    step(tick) {
      const before = [...jobs.values()];
      device.lastSlices = undefined;
      device.hasFailed = false;
      tick();
      for (const job of before) job.steps += 1;
      // A job that ends in this step has held its slot in it, which can no longer be seen.
      if (device.hasFailed || jobs.size < before.length || before.some(({ steps }) => steps >= PATIENCE_STEPS)) return;
      for (const job of before.filter((it) => !it.hasBegun && isQuiet(it, before))) {
        if (before.length > 1) count("quiet key beside others");
        (hasSlot(job) ? checkPrefill : checkWaiting)(job, before);
      }
    },
  };
}
