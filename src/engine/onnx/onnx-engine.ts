import { EventEmitter, on, once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf, RuntimeError } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import type { Engine, EngineEvent, Generation } from "../engine.ts";
import type { Command, EngineFacts, EngineOptions, Greeting, Report } from "./protocol.ts";
import type { JobEvent } from "./scheduler.ts";

const engineFailed = (reason: string): RuntimeError =>
  new RuntimeError({ code: "engine_failed", problem: `The engine failed: ${reason}` });

/** The in-process engine, seen from the event loop. */
export class OnnxEngine implements Engine {
  readonly contextTokens: number;
  readonly vocabulary: number;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  /** Each job's events, under its number. */
  readonly #jobs: EventEmitter = new EventEmitter();
  #lastJob: number = 0;
  #gone: string | undefined;

  static async start(options: EngineOptions): Promise<OnnxEngine> {
    // Set on this thread: a worker's process.env is a copy that native code never sees.
    process.env.ORT_DISABLE_TELEMETRY = "1";
    const worker = new Worker(packagePath("dist/src/engine/onnx/worker.js"), { workerData: options, execArgv: [] });
    const [greeting] = (await once(worker, "message")) as [Greeting];
    if ("refusal" in greeting) throw new RuntimeError(greeting.refusal);
    return new OnnxEngine(worker, greeting.facts);
  }

  private constructor(worker: Worker, facts: EngineFacts) {
    this.contextTokens = facts.contextTokens;
    this.vocabulary = facts.vocabulary;
    this.#worker = worker;
    worker.on("message", ({ job, event }: Report) => this.#jobs.emit(String(job), event));
    worker.on("error", (error) => {
      this.#gone = messageOf(error);
    });
    this.#exited = new Promise<void>((resolve) => worker.on("exit", resolve)).then(() => {
      this.#gone ??= "it has been closed.";
      for (const job of this.#jobs.eventNames()) {
        if (job !== "error") this.#jobs.emit(job, { type: "failed", reason: this.#gone } satisfies JobEvent);
      }
    });
    this.#jobs.setMaxListeners(0);
  }

  async *generate(generation: Generation, signal: AbortSignal): AsyncGenerator<EngineEvent> {
    if (signal.aborted) return;
    if (this.#gone !== undefined) throw engineFailed(this.#gone);
    this.#lastJob += 1;
    const job = this.#lastJob;
    const events = on(this.#jobs, String(job)) as AsyncIterable<[JobEvent]>;
    this.#send({ type: "submit", job, generation });
    signal.addEventListener("abort", () => this.#send({ type: "release", job }), { once: true });
    try {
      for await (const [event] of events) {
        if (event.type === "done") return;
        if (event.type === "failed") throw engineFailed(event.reason);
        yield event;
      }
    } finally {
      this.#send({ type: "stop", job });
    }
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
