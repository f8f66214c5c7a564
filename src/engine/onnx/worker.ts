/** The one thread that calls onnxruntime. It reads its commands between steps. */
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { problemOf } from "../../errors.ts";
import { type LoadedDecoder, loadDecoder } from "./load.ts";
import type { Command, EngineOptions, Greeting, Report } from "./protocol.ts";
import { Scheduler } from "./scheduler.ts";

function serve(port: MessagePort, loaded: LoadedDecoder, slots: number): void {
  const scheduler = new Scheduler(loaded.decoder, slots, (job, event) =>
    port.postMessage({ job, event } satisfies Report),
  );
  port.on("message", (first: Command) => {
    for (let command: Command | undefined = first; command !== undefined || scheduler.hasWork; ) {
      if (command === undefined) scheduler.tick();
      else if (command.type === "submit") scheduler.submit(command.job, command.generation);
      else if (command.type !== "close") scheduler[command.type](command.job);
      else {
        loaded.close();
        port.close();
        return;
      }
      command = receiveMessageOnPort(port)?.message;
    }
  });
}

const port: MessagePort = parentPort as MessagePort;
const options: EngineOptions = workerData;
try {
  const loaded = await loadDecoder(options);
  port.postMessage({
    facts: { contextTokens: loaded.contextTokens, vocabulary: loaded.vocabulary },
  } satisfies Greeting);
  serve(port, loaded, options.slots);
} catch (error) {
  port.postMessage({ refusal: problemOf(error, "model_unsupported") } satisfies Greeting);
}
