/** xgrammar is synchronous and can take seconds, so it has a thread of its own. Any error ends that thread. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { loadMatchers, type MatcherReply, type MatcherRequest } from "./matchers.ts";

// xgrammar prints its errors, which would land in the middle of a command's output.
console.log = console.error = (): void => {};

const port: MessagePort = parentPort as MessagePort;
const answer: (request: MatcherRequest) => Promise<MatcherReply> = await loadMatchers(workerData);

port.on("message", async (request: MatcherRequest) => {
  const reply = await answer(request);
  port.postMessage({ value: reply }, typeof reply === "object" ? [reply.buffer] : []);
});
port.postMessage({ value: undefined });
