/** A schema at the limit takes seconds to translate, so that has a thread of its own. */
import { type MessagePort, parentPort } from "node:worker_threads";
import { toProblem } from "../../errors.ts";
import type { RoundGrammar } from "../plan.ts";
import { type Dialect, translateGrammar } from "./translate.ts";

export interface TranslatorRequest {
  readonly grammar: RoundGrammar;
  readonly dialect: Dialect;
}

const port: MessagePort = parentPort as MessagePort;

port.on("message", ({ grammar, dialect }: TranslatorRequest) => {
  try {
    port.postMessage({ value: translateGrammar(grammar, dialect) });
  } catch (error) {
    port.postMessage({ failure: toProblem(error, "server_error") });
  }
});
port.postMessage({ value: undefined });
