import { EventEmitter, on, once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf, RuntimeError } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import type { Engine, EngineEvent, Generation, Guide } from "../engine.ts";
import { disableTelemetry } from "./c-api.ts";
import type { Traffic } from "./decoder.ts";
import type { EngineFacts, LoadOptions } from "./load.ts";
import type { Command, Greeting, Report } from "./protocol.ts";
import type { JobEvent } from "./scheduler.ts";

const engineFailed = (reason: string): RuntimeError =>
  new RuntimeError({ code: "engine_failed", problem: `The engine failed: ${reason}` });

/** The in-process engine, seen from the event loop. */
export class OnnxEngine implements Engine {
  readonly contextTokens: number;
  readonly facts: EngineFacts;
  fault: string | undefined;
  /** Of the last step of the latest job to end. */
  lastTraffic: Traffic | undefined;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  /** Each job's events, under its number. */
  readonly #jobs: EventEmitter = new EventEmitter();
  #lastJob: number = 0;

  static async start(options: LoadOptions): Promise<OnnxEngine> {
    disableTelemetry();
    const worker = new Worker(packagePath("dist/src/engine/onnx/worker.js"), { workerData: options, execArgv: [] });
    const [greeting] = (await once(worker, "message")) as [Greeting];
    if ("refusal" in greeting) throw new RuntimeError(greeting.refusal);
    return new OnnxEngine(worker, greeting.facts);
  }

  private constructor(worker: Worker, facts: EngineFacts) {
    this.contextTokens = facts.contextTokens;
    this.facts = facts;
    this.#worker = worker;
    worker.on("message", ({ job, event, traffic }: Report) => {
      this.lastTraffic = traffic ?? this.lastTraffic;
      if (event.type === "failed" && event.isFatal) this.fault ??= event.reason;
      this.#jobs.emit(String(job), event);
    });
    worker.on("error", (error) => {
      this.fault = messageOf(error);
    });
    this.#exited = new Promise<void>((resolve) => worker.on("exit", resolve)).then(() => {
      this.fault ??= "it has been closed.";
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
    const events = on(this.#jobs, String(job)) as AsyncIterable<[JobEvent]>;
    const { guide, ...submission } = generation;
    if (guide !== undefined) this.#jobs.on(String(job), this.#guiding(job, guide, generation));
    this.#send({ type: "submit", job, submission: { ...submission, isGuided: guide !== undefined } });
    signal.addEventListener("abort", () => this.#send({ type: "release", job }), { once: true });
    try {
      for await (const [event] of events) {
        if (event.type === "done") return;
        if (event.type === "failed") throw engineFailed(event.reason);
        yield event;
      }
    } finally {
      this.#jobs.removeAllListeners(String(job));
      this.#send({ type: "stop", job });
    }
  }

  /** The guide follows the engine and not the reader, so that a slow reader does not hold a slot. */
  #guiding(job: number, guide: Guide, { stopIds, maxTokens }: Generation): (event: JobEvent) => void {
    let asked = 0;
    return (event) => {
      if (event.type !== "admitted" && event.type !== "tokens") return;
      const id = event.type === "tokens" ? event.ids.at(-1) : undefined;
      asked += 1;
      if (asked > maxTokens || (id !== undefined && stopIds.includes(id))) return;
      guide.allowedAfter(id).then(
        (allowed) => this.#send({ type: "allow", job, allowed }),
        (error: unknown) => {
          this.#jobs.emit(String(job), { type: "failed", reason: messageOf(error), isFatal: false } satisfies JobEvent);
          this.#send({ type: "stop", job });
        },
      );
    };
  }

  /** Terminating a worker inside a step would abort the process, so it is asked to leave between two. */
  close(): Promise<void> {
    this.#send({ type: "close" });
    return this.#exited;
  }

  #send(command: Command): void {
    this.#worker.postMessage(command);
  }
}
