import { EventEmitter } from "node:events";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { Scheduler } from "../../src/engine/onnx/schedule/scheduler.ts";
import { compose } from "./author.ts";
import { asksForSummary } from "./context.ts";
import { digestOf, newDevice } from "./device.ts";
import { watchFairness } from "./fairness.ts";

const DRAFTING = { step: 8, slice: { short: 1, long: 4 } };

/**
 * The real engine and scheduler, with a simulated thread between them and a simulated device below. Each round that it
 * admits goes into its client's `rounds`, with the ids as they are sampled. Those are the counts that all else must match.
 */
export function startEngine(world, settings, tokenizer, clientOf) {
  const { clock, chance, count, expect, trace } = world;
  const { slots, contextTokens, isDrafting, stepMs, damageRate } = settings;
  const device = newDevice(world, settings);
  const [toWorker, fromWorker] = [0, 1].map(() => clock.pipe(() => chance.pick([0, 0, 1, 5])));
  const worker = new EventEmitter();
  /** Those whose run has not yet said that it is over. */
  const jobs = new Map();
  const fairness = watchFairness(world, device);
  const roundOf = new WeakMap();
  let [hasExited, nextStep] = [false, undefined];

  function pick([digest], sampling) {
    const round = roundOf.get(sampling);
    expect(digest === round.digest, "A token was sampled from the logits of another context.");
    const id = round.script.ids[round.output.length];
    round.output.push(id);
    round.sampledAtMs.push(clock.nowMs);
    round.digest = digestOf([id], round.digest);
    return id;
  }

  function takeSlot(job, { prompt }) {
    const { key } = clientOf(prompt);
    const { tokens: cached, from, to } = device.lastCopy;
    expect(cached === 0 || from.owner === key, "A key was given the cache of another.");
    Object.assign(to, { owner: key, job });
  }

  function admit({ prompt, sampling }) {
    const client = clientOf(prompt);
    const cached = device.lastCopy.tokens;
    expect(cached < prompt.length, "More is cached than can be.");
    const text = client.context && Buffer.concat(prompt.flatMap((id) => tokenizer.bytesOf(id) ?? [])).toString();
    const isSummary = text !== undefined && asksForSummary(text);
    const script = compose(world, tokenizer, client, damageRate, { prompt, isSummary });
    const round = {
      prompt,
      text,
      isSummary,
      cached,
      script,
      output: [],
      sampledAtMs: [],
      steps: [],
      digest: digestOf(prompt),
    };
    if (client.device !== undefined && client.device !== device) count("run that outlasted its model's turn");
    client.device = device;
    roundOf.set(sampling, round);
    client.rounds.push(round);
  }

  function report(job, event) {
    if (job < 0) return void jobs.get(job)(event);
    if (event.type === "admitted" || event.type === "resumed") takeSlot(job, jobs.get(job));
    if (event.type === "admitted") admit(jobs.get(job));
    fairness.note(job, event);
    if (["done", "failed", "displaced"].includes(event.type))
      for (const cache of device.caches) if (cache.job === job) cache.job = undefined;
    if (event.drafts?.accepted > 0) count("accepted draft");
    if (event.drafts?.accepted < event.drafts?.proposed) count("rejected draft");
    trace(`job ${job} ${event.type} ${event.ids ?? ""}`);
    const pieces = event.type === "tokens" ? chance.cut(event.ids).map((ids) => ({ ...event, ids })) : [event];
    for (const piece of pieces) fromWorker(() => worker.emit("message", { job, event: piece }));
  }

  const drafting = isDrafting ? DRAFTING : undefined;
  const scheduler = new Scheduler({ stepper: device, sampler: { pick }, slots, drafting, report });

  function work() {
    if (nextStep !== undefined || !scheduler.hasWork) return;
    nextStep = clock.after(chance.between(1, stepMs), () => {
      nextStep = undefined;
      fairness.step(() => scheduler.tick());
      work();
    });
  }

  function exit() {
    if (hasExited) return;
    hasExited = true;
    clock.cancel(nextStep);
    fromWorker(() => worker.emit("exit"));
  }

  worker.postMessage = ({ type, job, submission }) =>
    toWorker(() => {
      if (hasExited || type === "close") return exit();
      trace(`job ${job} ${type}`);
      if (type === "submit") jobs.set(job, submission);
      if (type === "submit") fairness.submit(job, clientOf(submission.prompt).key, submission.prompt.length);
      scheduler[type](job, submission);
      if (type === "release") jobs.delete(job);
      work();
    });

  return {
    engine: new OnnxEngine(worker, { contextTokens, isDrafting }),
    worker,
    loseDevice: () => Object.assign(device, { isLost: true }),
    killThread: exit,
    isGenerating: () => !hasExited && (scheduler.hasWork || device.caches.some(({ job }) => job !== undefined)),

    /**
     * With no run in progress, every job has been released, and new ones get every slot and the whole pool.
     * It spoils the caches.
     */
    checkIdle() {
      if (hasExited) return;
      expect(jobs.size === 0 && !scheduler.hasWork, "A job outlived its run, and holds a slot.");
      const answered = new Set();
      const probes = Array.from({ length: slots }, (_, index) => -1 - index);
      for (const job of probes) {
        jobs.set(job, () => answered.add(job));
        scheduler.submit(job, {
          prompt: Array(Math.floor(device.poolTokens / slots)).fill(-job),
          maxTokens: 1,
          stopIds: [],
          sampling: {},
        });
      }
      scheduler.tick();
      expect(answered.size === slots, `Only ${answered.size} of ${slots} slots can be had.`);
    },
  };
}
