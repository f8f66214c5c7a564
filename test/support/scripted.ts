import { pino } from "pino";
import { onTestFinished } from "vitest";
import { Grammars } from "../../src/grammar/grammars.ts";
import { clientsOf } from "./clients.ts";
import { newDataDir } from "./data-dir.ts";
import { kept } from "./kept.ts";
import * as o200k from "./models/o200k.ts";
import { deferred, scriptedEngine, scriptedTool } from "./scripted-engine.ts";
import { serveEngine } from "./server.ts";

export { deferred, newDataDir };

export const PYTHON = { type: "code_interpreter", container: { type: "auto" } };
export const ADD = {
  type: "function",
  name: "add",
  parameters: { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } },
};
export const CHAT_ADD = { type: "function", function: { name: "add", parameters: ADD.parameters } };
export const MESSAGES_ADD = { name: "add", input_schema: ADD.parameters };
export const CODE_EXECUTION = { type: "code_execution_20250522", name: "code_execution" };

export const answers = (text) => `<|channel|>final<|message|>${text}<|return|>`;
export const thinks = (text) => `<|channel|>analysis<|message|>${text}<|end|><|start|>assistant`;
export const remarks = (text) => `<|channel|>commentary<|message|>${text}<|end|><|start|>assistant`;
export const runsPython = (code) => `<|channel|>analysis to=python<|message|>${code}<|call|>`;
export const calls = (recipient, input) => `<|channel|>commentary to=${recipient}<|message|>${input}<|call|>`;

/** Grammars that no server closes. Their thread starts on first use. */
export function lastingGrammars(tokenizer) {
  const grammars = new Grammars(tokenizer);
  return { compile: (it) => grammars.compile(it), guide: (it) => grammars.guide(it), close: async () => {} };
}

/** It is slow to start, so all of a worker's tests share it. */
export const sharedGrammars = lastingGrammars(o200k.tokenizer);

/**
 * The real server on a loopback port, with only the engine and the tool scripted, and a client for each API.
 * It ends with the test, or if it `isShared`, with the file.
 */
export async function serveScript(script, options = {}) {
  const { tokenizer = o200k.tokenizer, result = "2", permitsPython = true, dataDir = newDataDir() } = options;
  const engine = scriptedEngine(script, { idsOf: o200k.ids, ...options });
  const tool = scriptedTool(result);
  const logged = [];
  const settled = deferred();
  const write = (line) => {
    logged.push(JSON.parse(line));
    if (logged.at(-1).msg === "run settled") settled.resolve(logged.at(-1));
  };
  const { server, services } = await serveEngine({
    now: () => new Date("2030-05-06T07:08:09Z"),
    ...options,
    engine,
    tokenizer,
    dataDir,
    grammars: options.grammars ?? (tokenizer === o200k.tokenizer ? sharedGrammars : undefined),
    python: permitsPython ? tool : undefined,
    log: pino({}, { write }),
  });
  if (options.isShared) kept(server);
  else onTestFinished(() => server.close());

  return {
    ...{ server, services, engine, tool, logged, dataDir, settled: settled.promise },
    ...clientsOf(server),
    /** The latest prompt, with its control tokens spelt ‹name›. */
    lastPrompt: () => o200k.spell(engine.generations.at(-1).prompt),
  };
}

export async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}
