/** Servers in processes of their own, to be killed under load. Every run is the example of docs/usage.md. */
import { fork } from "node:child_process";
import { once } from "node:events";
import OpenAI from "openai";
import { expect, onTestFinished } from "vitest";
import { WORKED } from "./models/line-tokenizer.ts";

/** The first event that shows a client that the round is over. */
const ENDINGS = { "response.code_interpreter_call_code.done": 1, "response.output_text.done": 2 };
const BILLS = { 1: [80, 25, "11100000"], 2: [120, 10, "12000000"] };

/** `script` is example-server.ts, bundled. */
export async function startServer(script, dataDir, options = {}) {
  const child = fork(script, [dataDir, "silent", JSON.stringify(options)], { execArgv: [] });
  onTestFinished(() => child.kill("SIGKILL"));
  const [url] = await once(child, "message");
  return { child, url, client: new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 }) };
}

/** One streamed run, which must not fail. Each round that its client sees end is added to `seen`. */
export async function watchRun({ client }, seen, onEvent, body, call) {
  let response = null;
  for await (const event of await client.responses.create({ ...WORKED.request, stream: true, ...body }, call)) {
    response = event.response ?? response;
    if (event.type in ENDINGS) seen.add(`${response.id} ${ENDINGS[event.type]}`);
    expect(response.error).toBe(null);
    onEvent(event);
  }
  return response;
}

/** Each of those rounds has one entry, with its whole bill. */
export function expectEntered(seen, entries) {
  const byRound = new Map(entries.map((entry) => [`${entry.run_id} ${entry.round}`, entry]));
  expect(byRound.size).toBe(entries.length);
  for (const name of seen) {
    const { round, outcome, input_tokens, output_tokens, cost_pico_usd } = byRound.get(name) ?? {};
    expect([name, outcome, input_tokens, output_tokens, cost_pico_usd]).toEqual([
      name,
      "completed",
      ...(BILLS[round] ?? []),
    ]);
  }
}
