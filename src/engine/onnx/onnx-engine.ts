import { EventEmitter, on, once } from "node:events";
import { Worker } from "node:worker_threads";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import type { Engine, EngineEvent, Generation, Guide } from "../engine.ts";
import { disableTelemetry } from "./c-api.ts";
import type { EngineFacts } from "./load.ts";
import type { LoadOptions } from "./load-options.ts";
import type { LoadResult, WorkerCommand, WorkerReport } from "./protocol.ts";
import type { Drafts, TokenConstraint } from "./schedule/job.ts";
import type { JobEvent } from "./schedule/scheduler.ts";
import type { Traffic } from "./stepper.ts";

const engineFailed = (reason: string): RuntimeError =>
  new RuntimeError({ code: "engine_failed", problem: `The engine failed: ${reason}` });

/** A mask for forced text allows only its prefixes, so the guide is not asked for forced text after a wider mask. */
const MAX_NARROW_WORDS: number = 32;
const isNarrow = (allowed: Uint32Array): boolean => {
  let words = 0;
  return allowed.every((word) => word === 0 || ++words <= MAX_NARROW_WORDS);
};

/** The main thread's side of the in-process engine. The model runs in worker.ts. */
export class OnnxEngine implements Engine {
  readonly contextTokens: number;
  readonly isDrafting: boolean;
  readonly canScorePrompts: boolean = true;
  readonly facts: EngineFacts;
  /** Totals over all finished jobs. */
  readonly drafts: Drafts = { proposed: 0, accepted: 0 };
  fault: string | undefined;
  /** Bytes transferred in the last step of the most recently finished job. */
  lastTraffic: Traffic | undefined;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  /** Each job's events, under its number. */
  readonly #jobs: EventEmitter = new EventEmitter();
  /** A run has one signal for all its rounds. */
  readonly #lastJobBySignal: WeakMap<AbortSignal, number> = new WeakMap();
  /** The jobs that the worker has not yet ended. */
  readonly #unfinished: Set<number> = new Set();
  readonly #onIdle: (() => void)[] = [];
  #lastJob: number = 0;

  static async start(options: LoadOptions): Promise<OnnxEngine> {
    disableTelemetry();
    const worker = new Worker(packagePath("dist/src/engine/onnx/worker.js"), { workerData: options, execArgv: [] });
    const [greeting] = (await once(worker, "message")) as [LoadResult];
    if ("refusal" in greeting) throw new RuntimeError(greeting.refusal);
    return new OnnxEngine(worker, greeting.facts);
  }

  private constructor(worker: Worker, facts: EngineFacts) {
    this.contextTokens = facts.contextTokens;
    this.isDrafting = facts.isDrafting;
    this.facts = facts;
    this.#worker = worker;
    worker.on("message", ({ job, event, traffic }: WorkerReport) => {
      this.lastTraffic = traffic ?? this.lastTraffic;
      if (event.type === "done") {
        this.drafts.proposed += event.drafts?.proposed ?? 0;
        this.drafts.accepted += event.drafts?.accepted ?? 0;
      }
      if (event.type === "failed" && event.isFatal) this.fault ??= event.reason;
      this.#jobs.emit(String(job), event);
      if (event.type === "done" || event.type === "failed") this.#noteEnd(job);
    });
    worker.on("error", (error) => {
      this.fault = errorMessage(error);
    });
    this.#exited = new Promise<void>((resolve) => worker.on("exit", resolve)).then(() => {
      this.fault ??= "it has been closed.";
      for (const job of this.#unfinished) this.#noteEnd(job);
      for (const job of this.#jobs.eventNames()) {
        if (job !== "error")
          this.#jobs.emit(job, { type: "failed", reason: this.fault, isFatal: true } satisfies JobEvent);
      }
    });
    this.#jobs.setMaxListeners(0);
  }

  async *generate(generation: Generation, signal: AbortSignal): AsyncGenerator<EngineEvent> {
    if (signal.aborted) return;
    if (this.fault !== undefined) throw engineFailed(this.fault);
    this.#lastJob += 1;
    const job = this.#lastJob;
    this.#unfinished.add(job);
    const events = on(this.#jobs, String(job)) as AsyncIterable<[JobEvent]>;
    const { guide, ...submission } = generation;
    if (guide !== undefined) this.#jobs.on(String(job), this.#createGuideListener(job, guide, generation));
    const follows = this.#lastJobBySignal.get(signal);
    this.#lastJobBySignal.set(signal, job);
    this.#send({ type: "submit", job, submission: { ...submission, isGuided: guide !== undefined, follows } });
    signal.addEventListener("abort", () => this.#send({ type: "release", job }), { once: true });
    try {
      for await (const [event] of events) {
        if (event.type === "done") return;
        if (event.type === "failed") throw engineFailed(event.reason);
        if (event.type !== "displaced" && event.type !== "resumed") yield event;
      }
    } finally {
      this.#jobs.removeAllListeners(String(job));
      this.#send({ type: "stop", job });
    }
  }

  async whenIdle(): Promise<void> {
    if (this.#unfinished.size > 0) await new Promise<void>((resolve) => this.#onIdle.push(resolve));
  }

  #noteEnd(job: number): void {
    this.#unfinished.delete(job);
    if (this.#unfinished.size === 0) for (const resolve of this.#onIdle.splice(0)) resolve();
  }

  /** The guide advances on the engine's events, not as they are read, so that a slow reader does not hold a slot. */
  #createGuideListener(job: number, guide: Guide, { stopIds, maxTokens }: Generation): (event: JobEvent) => void {
    let asked = 0;
    return (event) => {
      if (event.type !== "admitted" && event.type !== "tokens") return;
      const id = event.type === "tokens" ? event.ids.at(-1) : undefined;
      asked += 1;
      if (asked > maxTokens || (id !== undefined && stopIds.includes(id))) return;
      this.#permitAfter(guide, id).then(
        (permit) => this.#send({ type: "allow", job, permit }),
        (error: unknown) => {
          this.#jobs.emit(String(job), {
            type: "failed",
            reason: errorMessage(error),
            isFatal: false,
          } satisfies JobEvent);
          this.#send({ type: "stop", job });
        },
      );
    };
  }

  async #permitAfter(guide: Guide, id: number | undefined): Promise<TokenConstraint> {
    const allowed = await guide.allowedAfter(id);
    return { allowed, forced: this.isDrafting && isNarrow(allowed) ? await guide.forced?.() : undefined };
  }

  /** Terminating a worker inside a step would abort the process, so it is asked to exit between steps. */
  close(): Promise<void> {
    this.#send({ type: "close" });
    return this.#exited;
  }

  #send(command: WorkerCommand): void {
    this.#worker.postMessage(command);
  }
}
