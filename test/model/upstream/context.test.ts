import { expect, test } from "vitest";
import { PYTHON } from "../../support/scripted.ts";
import { scriptedTool } from "../../support/scripted-engine.ts";
import { callsFunction, DONE, finishes, reasons, says, serveUpstream } from "../../support/servers/chat-upstream.ts";
import { sendEvent } from "../../support/servers/loopback.ts";
import { commandsOn } from "../../support/store/ledger.ts";

const CALLS = 12;
const result = "word ".repeat(400);
const calling = (n) => [
  reasons(`Step ${n}.`),
  callsFunction("python", `{"code":"count(${n})"}`),
  finishes("tool_calls"),
  DONE,
];
const saying = (text) => [says(text), finishes(), DONE];

test.each([
  ["truncated", { truncation: "auto" }],
  ["compacted", { context_management: [{ type: "compaction" }] }],
])("behind a provider, a run that outgrows the context is %s, and keeps its task", async (change, body) => {
  const { upstream, ask, dataDir } = await serveUpstream({
    python: scriptedTool(result),
    limits: { rounds: 20, toolCalls: CALLS },
  });
  let made = 0;
  const reply = (response) => {
    const { messages, tools } = upstream.requests.at(-1);
    const isSummary = messages.at(-1).content.startsWith("Summarise") && !tools?.length;
    const steps = isSummary ? saying("Counting.") : made < CALLS ? calling(++made) : saying("Done.");
    for (const step of steps) sendEvent(response, step);
  };
  upstream.plays([reply]);
  const { output_text, usage } = await ask({ input: "Count the otters.", tools: [PYTHON], ...body });
  expect([output_text, made]).toEqual(["Done.", CALLS]);
  expect(usage.rounds.map((round) => round.prompt_change)).toContain(change);
  expect(upstream.requests.filter((request) => !JSON.stringify(request).includes("Count the otters."))).toEqual([]);
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true });
});
