/** The one thread that calls onnxruntime. It reads its commands between steps. */
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { problemOf } from "../../errors.ts";
import { type LoadedDecoder, loadDecoder } from "./load.ts";
import type { Command, Greeting, Report } from "./protocol.ts";
import { Scheduler } from "./scheduler.ts";

function serve(port: MessagePort, { decoder, sampler, facts, close }: LoadedDecoder): void {
  const scheduler = new Scheduler(decoder, sampler, facts.slots, (job, event) => {
    const timed = event.type === "admitted" || event.type === "tokens" ? { ...event, atMs: performance.now() } : event;
    const traffic = event.type === "done" ? decoder.lastTraffic : undefined;
    port.postMessage({ job, event: timed, traffic } satisfies Report);
  });
  port.on("message", (first: Command) => {
    for (let command: Command | undefined = first; command !== undefined || scheduler.hasWork; ) {
      if (command === undefined) scheduler.tick();
      else if (command.type === "submit") scheduler.submit(command.job, command.submission);
      else if (command.type === "allow") scheduler.allow(command.job, command.allowed);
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
