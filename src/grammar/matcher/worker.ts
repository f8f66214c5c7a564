/** xgrammar is synchronous and can take seconds, so it has a thread of its own. Any error ends that thread. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import type { RoundGrammar } from "../plan.ts";
import { Matchers } from "./matchers.ts";

/** One at a time, and each gets one reply. A first reply, to no request, says that the worker is ready. */
export type MatcherRequest =
  | { readonly type: "compile"; readonly ebnf: string }
  | { readonly type: "open"; readonly guide: number; readonly grammar: RoundGrammar }
  | { readonly type: "advance"; readonly guide: number; readonly ids: readonly number[] }
  | { readonly type: "forced" | "close"; readonly guide: number };

/** Only `advance` has a mask, and only if the grammar allows its ids. Only `forced` has text. */
export type MatcherReply = Uint32Array<ArrayBuffer> | string | undefined;

// xgrammar prints its errors, which would land in the middle of a command's output.
console.log = console.error = (): void => {};

const port: MessagePort = parentPort as MessagePort;
const matchers: Matchers = await Matchers.load(workerData);

async function answer(request: MatcherRequest): Promise<MatcherReply> {
  if (request.type === "advance") return matchers.advance(request.guide, request.ids);
  if (request.type === "forced") return matchers.forced(request.guide);
  if (request.type === "compile") await matchers.compile(request.ebnf);
  else if (request.type === "open") await matchers.open(request.guide, request.grammar);
  else matchers.close(request.guide);
  return undefined;
}

port.on("message", async (request: MatcherRequest) => {
  const reply = await answer(request);
  port.postMessage({ value: reply }, typeof reply === "object" ? [reply.buffer] : []);
});
port.postMessage({ value: undefined });
