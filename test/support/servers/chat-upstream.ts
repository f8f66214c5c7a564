/** A Chat Completions server that plays a script, and the real server above it. One of each serves a file's tests. */

import { once } from "node:events";
import { pino } from "pino";
import { afterAll } from "vitest";
import { connectChat } from "../../../src/model/upstream/connect.ts";
import { vocabularyOnDisk } from "../../../src/weights/vocabulary.ts";
import { clientsOf } from "../clients.ts";
import { newDataDir } from "../scripted.ts";
import { scriptedTool } from "../scripted-engine.ts";
import { serveEngine } from "../server.ts";
import { entriesOf } from "../store/ledger.ts";
import { PRICE } from "../store/rounds.ts";
import { loopback, sendEvent, sendJson } from "./loopback.ts";

export const KEY = "sk-upstream-secret";

export const delta = (fields, more = {}) => ({ choices: [{ index: 0, delta: fields, finish_reason: null }], ...more });
export const says = (content) => delta({ content });
export const reasons = (reasoning) => delta({ reasoning });
export const callsFunction = (name, args, index = 0) =>
  delta({ tool_calls: [{ index, id: `up_${index}`, type: "function", function: { name, arguments: args } }] });
export const addsArguments = (args, index = 0) => delta({ tool_calls: [{ index, function: { arguments: args } }] });
export const finishes = (finish_reason = "stop") => ({ choices: [{ index: 0, delta: {}, finish_reason }] });
export const figures = (prompt_tokens, completion_tokens, cached_tokens?, reasoning_tokens?) => ({
  ...{ prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens },
  ...{ prompt_tokens_details: { cached_tokens }, completion_tokens_details: { reasoning_tokens } },
});
export const reports = (...counts) => ({ choices: [], usage: figures(...counts) });
export const DONE = "[DONE]";
/** As the last step, it keeps the reply open until the runtime hangs up. */
export const stalls = (response) => once(response, "close");

/** Each request takes the next of the replies, and the last from then on. A step is an event's data, or a function. */
export async function chatUpstream(models = [{ id: "openai/scripted", max_model_len: 4096 }]) {
  const state = { replies: [], requests: [], ended: 0 };
  const server = await loopback(async (call, response) => {
    if (call.body === undefined) return sendJson(response, { data: models });
    const steps = state.replies[Math.min(state.requests.push(call.body), state.replies.length) - 1];
    for (const step of steps) await (typeof step === "function" ? step(response) : sendEvent(response, step));
    response.end();
    state.ended += 1;
  });
  const plays = (...replies) => Object.assign(state, { replies, requests: [], ended: 0 });
  return Object.assign(state, server, { plays });
}

export async function serveUpstream({ chat, context = null, ...options } = {}) {
  const upstream = await chatUpstream();
  const logged = [];
  const log = pino({}, { write: (line) => logged.push(line) });
  const model = await connectChat(
    { ...(await vocabularyOnDisk("gpt-oss-20b", {})), name: "scripted" },
    { urls: [upstream.url], key: KEY, log, connectSeconds: 10, silenceSeconds: 30, healthSeconds: 3600, retries: 1 },
    {
      engineModel: null,
      context,
      chat: { basePath: "/v1", stream: true, maxTokensField: "max_tokens", ...chat },
    },
  );
  const [tool, dataDir] = [scriptedTool("2"), newDataDir()];
  const now = () => new Date("2030-05-06T07:08:09Z");
  const parts = { model, python: tool, dataDir, log, now, nowMs: () => performance.now(), prices: () => PRICE };
  const { server, services } = await serveEngine({ ...parts, ...options });
  afterAll(() => server.close().then(upstream.close));

  return {
    ...{ upstream, server, services, tool, logged, dataDir },
    ...clientsOf(server),
    entries: async (id) => (await entriesOf(services)).filter(({ run_id }) => id === undefined || run_id === id),
  };
}
