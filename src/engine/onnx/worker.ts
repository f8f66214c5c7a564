/** The one thread that calls onnxruntime. It reads its commands between steps. */
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { problemOf } from "../../errors.ts";
import { type LoadedDecoder, loadDecoder } from "./load.ts";
import type { Command, Greeting, Report } from "./protocol.ts";
import { type JobEvent, Scheduler } from "./scheduler.ts";

/** How long a step waits for a guide's answer, so that a guided job need not sit it out. */
const PATIENCE_MS: number = 2;
const NAP_MS: number = 0.05;
const NEVER_SET: Int32Array = new Int32Array(new SharedArrayBuffer(4));

function serve(port: MessagePort, { decoder, sampler, facts, drafting, close }: LoadedDecoder): void {
  let reportedMs = 0;
  const report = (job: number, event: JobEvent): void => {
    reportedMs = performance.now();
    const timed = event.type === "admitted" || event.type === "tokens" ? { ...event, atMs: reportedMs } : event;
    const traffic = event.type === "done" ? decoder.lastTraffic : undefined;
    port.postMessage({ job, event: timed, traffic } satisfies Report);
  };
  const scheduler = new Scheduler({ stepper: decoder, sampler, slots: facts.slots, drafting, report });
  const work = (): void => {
    if (scheduler.expectsGuide && performance.now() - reportedMs < PATIENCE_MS) Atomics.wait(NEVER_SET, 0, 0, NAP_MS);
    else scheduler.tick();
  };
  port.on("message", (first: Command) => {
    for (let command: Command | undefined = first; command !== undefined || scheduler.hasWork; ) {
      if (command === undefined) work();
      else if (command.type === "submit") scheduler.submit(command.job, command.submission);
      else if (command.type === "allow") scheduler.allow(command.job, command.permit);
      else if (command.type !== "close") scheduler[command.type](command.job);
      else {
        close();
        port.close();
        return;
      }
      command = receiveMessageOnPort(port)?.message;
    }
  });
}

const port: MessagePort = parentPort as MessagePort;
try {
  const loaded = await loadDecoder(workerData);
  port.postMessage({ facts: loaded.facts } satisfies Greeting);
  serve(port, loaded);
} catch (error) {
  port.postMessage({ refusal: problemOf(error, "model_unsupported") } satisfies Greeting);
}
