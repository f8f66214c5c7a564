/** Our engine: the scheduler, decoder and sampler that the server's engine thread runs. */
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { Scheduler } from "../../src/engine/onnx/schedule/scheduler.ts";
import { serveEngine } from "./play.ts";

serveEngine(async (options) => {
  const { decoder, sampler, facts, drafting } = await loadDecoder({ ...options, computesLastLayer: true });
  if (facts.whyUnbatched !== undefined) throw new Error(`The graph is not batched: ${facts.whyUnbatched}`);
  const [jobs, jobOfSampling] = [[], new Map()];
  const ended = [];
  const dictated = {
    pick: (logits, sampling, random) => jobOfSampling.get(sampling).dictate(sampler.pick(logits, sampling, random)),
  };
  function report(id, event) {
    if (event.type === "failed") throw new Error(event.reason);
    if (event.type === "tokens") jobs[id].output.push(...event.ids);
    if (event.type === "done") ended.push([id, event.drafts]);
  }
  const scheduler = new Scheduler({ stepper: decoder, sampler: dictated, slots: facts.slots, drafting, report });
  return {
    facts,
    submit(job) {
      const sampling = { temperature: 0, topP: 1, topK: 0 };
      jobOfSampling.set(sampling, job);
      const id = jobs.push({ ...job, output: [] }) - 1;
      scheduler.submit(id, {
        prompt: job.prompt,
        maxTokens: job.outputTokens,
        stopIds: [],
        sampling,
        hints: job.hints,
      });
    },
    step() {
      if (!scheduler.hasWork) throw new Error("The scheduler is idle, though tokens are owed.");
      scheduler.tick();
      for (const [id, drafts] of ended.splice(0)) {
        if (jobs[id].isLast) scheduler.release(id);
        jobs[id].onDone(jobs[id].output, drafts);
      }
    },
  };
});
