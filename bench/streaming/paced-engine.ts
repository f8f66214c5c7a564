/** Stand-ins for each kind of remote engine, which answer at a set pace. */
import { setTimeout as sleep } from "node:timers/promises";
import { loopback, sendEvent, sendJson } from "../../test/support/servers/loopback.ts";
import { startStandIn } from "../../test/support/servers/stand-ins.ts";
import { answerParent } from "./child.ts";

const [HEADER, WORD, RETURN] = [[200005, 17196, 200008], 2195, 200002];
let pace: { tokens: number; firstMs: number; stepMs: number };

/** The header comes with the first word, so that it hides none of the runtime's work. */
function* script() {
  const startMs = performance.now();
  for (let at = 0; at < pace.tokens; at += 1) {
    yield () => sleep(startMs + pace.firstMs + at * pace.stepMs - performance.now());
    yield at === 0 ? [...HEADER, WORD] : [WORD];
  }
  yield [RETURN];
}

async function chat({ body }, response) {
  if (body === undefined) return sendJson(response, { data: [{ id: "gpt-oss-20b" }] });
  const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });
  for (const step of script()) {
    if (typeof step === "function") await step();
    else sendEvent(response, step[0] === RETURN ? chunk({}, "stop") : chunk({ content: " word" }));
  }
  sendEvent(response, { choices: [], usage: { prompt_tokens: 1000, completion_tokens: pace.tokens + 4 } });
  sendEvent(response, "[DONE]");
  response.end();
}

const options = { script, contextTokens: 32_768, bytesOf: (id) => Buffer.from(id === WORD ? " word" : "") };
const servers = { chat: await loopback(chat) };
for (const kind of ["vllm", "sglang", "llamacpp"]) servers[kind] = await startStandIn(kind, options);

answerParent(Object.fromEntries(Object.entries(servers).map(([kind, { url }]) => [kind, url])), {
  pace: (given) => (pace = given),
  lastCall: (kind) => servers[kind].calls.findLast(({ body }) => body?.stream),
});
