import { expect } from "vitest";
import { Scheduler } from "../../src/engine/onnx/schedule/scheduler.ts";

const GREEDY = { temperature: 0, topP: 1, topK: 0 };

/** Costs under which any guess is worth a row, and under which only a likely one is. */
export const EAGER = { step: 1000, slice: { short: 0, long: 0 } };
export const CHOOSY = { step: 1, slice: { short: 0, long: 0 } };

/** The next token depends on the whole sequence, so any fault in a cache changes the output. */
export const nextAfter = (tokens) => tokens.reduce((hash, id) => (hash * 31 + id + 1) % 1009, 7) % 5;

/** The real scheduler over a model of five tokens. A score is the token that the model expects, and the one asked about. */
export function harness(slots, { drafting, slices = slots, chunkTokens = 4, next = nextAfter, ...room } = {}) {
  const { poolTokens = 1000, paddedTokens, nowMs } = room;
  const caches = Array.from({ length: slots }, () => []);
  const jobs = [];
  const stepper = {
    chunkTokens,
    poolTokens,
    limits: { slices, rows: slots + 6, paddedTokens },
    /** The ids of each slice, and the slices of each step. */
    steps: [],
    batches: [],
    stepAll(batch) {
      expect(batch.length).toBeLessThanOrEqual(slices);
      expect(batch.reduce((sum, { rows }) => sum + rows, 0)).toBeLessThanOrEqual(this.limits.rows);
      this.batches.push(batch.map(({ ids }) => ids));
      const rows = batch.map((slice) => this.step(slice));
      // Drafts may lie beyond the pool.
      expect(caches.flat().length).toBeLessThanOrEqual(poolTokens + (drafting ? 6 * slots : 0));
      return rows;
    },
    step({ slot, ids, pastTokens: past, rows }) {
      this.isLost ||= ids.includes(98);
      if (this.isLost) throw new Error("device lost");
      if (ids.includes(99)) throw new Error("a bad step");
      expect(past).toBeLessThanOrEqual(caches[slot].length);
      caches[slot].splice(past, Infinity, ...ids);
      this.steps.push(ids);
      const rowAt = (end) => new Float32Array(5).with(next(caches[slot].slice(0, end)), 1);
      return Array.from({ length: rows }, (_, row) => rowAt(caches[slot].length - rows + 1 + row));
    },
    copyPrefix(from, to, tokens) {
      caches[to] = caches[from].slice(0, tokens);
      return tokens;
    },
    resumableTokens: (_slot, tokens) => tokens,
  };
  const report = (id, event) => {
    jobs[id].drafts = event.drafts;
    if (event.type === "admitted") jobs[id].cached = event.cachedTokens;
    else if (event.type === "tokens") jobs[id].output.push(...event.ids);
    else if (event.type === "promptProgress") jobs[id].progress.push([event.doneTokens, event.totalTokens]);
    else if (event.type === "promptScores") jobs[id].scores.push(...event.scores);
    else if (event.type === "displaced") jobs[id].displaced += 1;
    else if (event.type !== "resumed")
      jobs[id].ends.push(event.isFatal ? `fatal: ${event.reason}` : (event.reason ?? event.type));
  };
  const scheduler = new Scheduler({
    stepper,
    sampler: { pick: (logits) => logits.indexOf(1), score: (logits, id) => [logits.indexOf(1), id] },
    slots,
    drafting,
    report,
    nowMs,
  });
  const submit = (prompt, maxTokens = 2, stopIds = [], more = {}) => {
    scheduler.submit(jobs.length, { prompt, maxTokens, stopIds, sampling: GREEDY, ...more });
    jobs.push({ id: jobs.length, prompt, output: [], progress: [], scores: [], displaced: 0, ends: [] });
    return jobs.at(-1);
  };
  const drain = () => {
    for (let ticks = 0; scheduler.hasWork; ticks += 1) {
      expect(ticks, "the jobs must come to an end").toBeLessThan(5000);
      scheduler.tick();
    }
  };
  const run = (...args) => {
    const job = submit(...args);
    drain();
    return job;
  };
  return { scheduler, stepper, jobs, submit, drain, run };
}
