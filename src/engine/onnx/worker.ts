/** The one thread that calls onnxruntime. It reads its commands between steps. */
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { toProblem } from "../../errors.ts";
import { type LoadedDecoder, loadDecoder } from "./load.ts";
import { trimHeap } from "./native-library.ts";
import type { LoadResult, WorkerCommand, WorkerReport } from "./protocol.ts";
import { type JobEvent, Scheduler } from "./schedule/scheduler.ts";

/** How long a step waits for a guide's answer, so that a guided job does not miss the step. */
const GUIDE_MS: number = 2;
const POLL_MS: number = 0.05;
const NEVER_SET: Int32Array = new Int32Array(new SharedArrayBuffer(4));
/** Node frees views of native memory only as its event loop turns, which under steady load it otherwise never would. */
const TURN_MS: number = 200;

function serve(port: MessagePort, { decoder, sampler, facts, drafting, close }: LoadedDecoder): void {
  let reportedMs = 0;
  const report = (job: number, event: JobEvent): void => {
    reportedMs = performance.now();
    const timed = event.type === "done" || event.type === "failed" ? event : { ...event, atMs: reportedMs };
    const traffic = event.type === "done" ? decoder.lastTraffic : undefined;
    port.postMessage({ job, event: timed, traffic } satisfies WorkerReport);
  };
  const scheduler = new Scheduler({ stepper: decoder, sampler, slots: facts.slots, drafting, report });
  const work = (): void => {
    if (scheduler.expectsGuide && performance.now() - reportedMs < GUIDE_MS) Atomics.wait(NEVER_SET, 0, 0, POLL_MS);
    else scheduler.tick();
  };
  let resuming: NodeJS.Immediate | undefined;
  const takeTurn = (first: WorkerCommand | undefined): void => {
    clearImmediate(resuming);
    const endMs = performance.now() + TURN_MS;
    for (let command = first; command !== undefined || (scheduler.hasWork && performance.now() < endMs); ) {
      if (command === undefined) work();
      else if (command.type === "submit") scheduler.submit(command.job, command.submission);
      else if (command.type === "allow") scheduler.allow(command.job, command.permit);
      else if (command.type !== "close") scheduler[command.type](command.job);
      else {
        // Commands that are already queued would still arrive, and must not meet what has been freed.
        port.off("message", takeTurn);
        close();
        trimHeap();
        port.close();
        return;
      }
      command = receiveMessageOnPort(port)?.message;
    }
    if (scheduler.hasWork) resuming = setImmediate(takeTurn, undefined);
  };
  port.on("message", takeTurn);
}

const port: MessagePort = parentPort as MessagePort;
try {
  const loaded = await loadDecoder(workerData);
  port.postMessage({ facts: loaded.facts } satisfies LoadResult);
  serve(port, loaded);
} catch (error) {
  port.postMessage({ refusal: toProblem(error, "model_unsupported") } satisfies LoadResult);
}
