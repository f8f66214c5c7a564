import { Agent, MemorySession, OpenAIResponsesCompactionSession, OpenAIResponsesModel, Runner } from "@openai/agents";
import { expect, test } from "vitest";
import { spell } from "../support/models/o200k.ts";
import { answers, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { commandsOn } from "../support/store/ledger.ts";

const TASK = "Count the otters of the Kelp Coast.";
const COMPACTS = { context_management: [{ type: "compaction" }] };
const words = (label, count = 200) => `${label} ${"word ".repeat(count)}`;
const asksForSummary = ({ prompt }) => spell(prompt.slice(-90)).includes("write only the summary");
const exchanges = (count, length) =>
  Array.from({ length: count }, (_, n) => [
    { role: "user", content: `Q${n}` },
    { role: "assistant", content: words(`A${n}`, length) },
  ]).flat();

/** Summaries are numbered. Every other round is `next()`. */
function summarising(next) {
  let summaries = 0;
  return (generation) => (asksForSummary(generation) ? `Summary ${++summaries}.<|return|>` : next());
}

async function longRun(calls, body) {
  let made = 0;
  const next = () =>
    made < calls ? thinks(`Step ${++made} is next.`) + runsPython(`count(${made})`) : answers("Done.");
  const limits = { rounds: calls + 10, toolCalls: calls };
  const served = await serveScript(summarising(next), { contextTokens: 4000, limits, result: words("Seen", 80) });
  const response = await served.ask({ input: TASK, tools: [PYTHON], ...body });
  expect(response).toMatchObject({ status: "completed", answer_forced: null, output_text: "Done." });
  expect(served.tool.calls).toHaveLength(calls);
  const prompts = served.engine.generations.map(({ prompt }) => prompt);
  expect(prompts.filter((prompt) => prompt.length >= 4000 || !spell(prompt).includes(TASK))).toEqual([]);
  expect(response.usage.rounds.map((round) => round.input_tokens)).toEqual(prompts.map(({ length }) => length));
  const { json } = commandsOn(served.dataDir);
  expect(await json("audit", "verify")).toMatchObject({ ok: true, total: { rounds: prompts.length } });
  return { ...served, response, rounds: response.usage.rounds };
}

slowTest(
  "200 calls in a context of 4,000 end with their answer by truncation, which seldom loses the cache",
  async () => {
    const { response, rounds, lastPrompt } = await longRun(200, { truncation: "auto" });
    const cuts = rounds.filter((round) => round.prompt_change === "truncated").length;
    // A call takes about 115 tokens, and a cut frees a quarter of the context at least.
    expect([cuts > 5, cuts < (200 * 115) / 1000]).toEqual([true, true]);
    const shown = lastPrompt().match(/Seen/g).length;
    expect(response.truncated.tool_results).toBe(200 - shown);
    expect(lastPrompt()).toMatch(/Messages left out here.*This result is left out.*count\(200\)/s);
  },
);

slowTest("the same by compaction, whose rounds are billed and marked, and whose item can be gone on from", async () => {
  const { response, rounds, ask, lastPrompt } = await longRun(200, COMPACTS);
  const items = response.output.filter(({ type }) => type === "compaction");
  const summaries = rounds.filter(({ kind }) => kind === "compaction");
  expect([items.length > 5, summaries.length, rounds.length]).toEqual([true, items.length, 201 + items.length]);
  // "Summary", " ", the number, "." and the stop token.
  expect(summaries[0]).toMatchObject({ output_tokens: 5, prompt_change: "compacted", tool: null });
  expect(JSON.stringify(response.output)).not.toContain("Summary");
  expect(response.truncated).toBeNull();

  await ask({ input: "And the seals?", previous_response_id: response.id });
  expect(lastPrompt().match(/Summary \d+/g)).toEqual([`Summary ${items.length}`]);
  expect(lastPrompt()).toMatch(/Kelp Coast.*Done\..*And the seals/s);
  expect(lastPrompt()).not.toContain("count(1)");
});

slowTest(
  "truncation keeps a task that was followed by many a 'go on', and the start of the prompt seldom changes",
  async () => {
    const { ask, lastPrompt } = await serveScript([answers("ok")], { contextTokens: 2000 });
    const input = [
      { role: "user", content: "Hello" },
      { role: "assistant", content: "Hi" },
      { role: "user", content: TASK },
    ];
    let [before, misses] = ["", 0];
    for (let turn = 0; turn < 60; turn += 1) {
      input.push({ role: "assistant", content: words(`A${turn}`, 60) }, { role: "user", content: "go on" });
      await ask({ input, truncation: "auto", store: false });
      expect(lastPrompt()).toContain(TASK);
      if (!lastPrompt().startsWith(before)) misses += 1;
      before = lastPrompt();
    }
    expect([misses > 0, misses < 15]).toEqual([true, true]);
  },
);

test("a history larger than the context is compacted in parts, each of which reads the summary before", async () => {
  const { client, engine, ask, lastPrompt } = await serveScript(
    summarising(() => answers("ok")),
    { contextTokens: 1000 },
  );
  const huge = { role: "assistant", content: Array.from({ length: 30 }, (_, n) => words(`H${n}`, 50)).join("") };
  const input = [{ role: "developer", content: "Rule." }, ...exchanges(10), huge];
  const compacted = await client.responses.compact({ model: "scripted", input });
  const parts = engine.generations.map(({ prompt }) => spell(prompt));
  expect(parts.join().match(/\b[AH]\d+\b/g)).toEqual(JSON.stringify(input).match(/\b[AH]\d+\b/g));
  expect(parts.map((part) => part.match(/Summary (\d+)/)?.[1] ?? "0")).toEqual(parts.map((_, n) => String(n)));
  expect(compacted).toMatchObject({ object: "response.compaction", usage: { output_tokens: 5 * parts.length } });
  expect(compacted.output.map((item) => item.content?.[0].text ?? item.type)).toEqual([
    ...Array.from({ length: 10 }, (_, n) => `Q${n}`),
    "compaction",
  ]);

  await ask({ input: [...compacted.output, { role: "user", content: "Next" }] });
  expect(lastPrompt()).toMatch(new RegExp(`Rule\\..*Q0.*Q9.*Summary ${parts.length}.*Next`, "s"));
  expect(lastPrompt().match(/Q9/g)).toHaveLength(1);
});

test("a threshold compacts before the first round, and the new question is not summarised", async () => {
  const { client, engine, lastPrompt } = await serveScript(summarising(() => answers("ok")));
  const context_management = [{ type: "compaction", compact_threshold: 500 }];
  const input = [...exchanges(3), { role: "user", content: "Next" }];
  const response = await client.responses.stream({ input, context_management }).finalResponse();
  expect(response.output.map(({ type }) => type)).toEqual(["compaction", "message"]);
  expect(spell(engine.generations[0].prompt)).not.toContain("Next");
  expect(lastPrompt()).toMatch(/Summary 1.*Next/s);
  expect(response.usage.rounds).toMatchObject([{ kind: "compaction" }, { prompt_change: "compacted" }]);
});

test("a compaction is private to its key, cannot be changed, and is held to the key's budget", async () => {
  const { client, services, ask } = await serveScript(
    summarising(() => answers("ok")),
    { contextTokens: 1000 },
  );
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob", { budget_tokens: 1200 }))];
  const item = (await client.responses.compact({ model: "scripted", input: "Hi" }, ada)).output.at(-1);
  const refused = { status: 400, code: "invalid_encrypted_content" };
  await expect(ask({ input: [item] }, bob)).rejects.toMatchObject(refused);
  await expect(
    ask({ input: [{ ...item, encrypted_content: item.encrypted_content.slice(4) }] }, ada),
  ).rejects.toMatchObject(refused);
  await expect(client.responses.compact({ model: "scripted", input: exchanges(12) }, bob)).rejects.toMatchObject({
    status: 429,
    code: "budget_exceeded",
  });
});

test("a model that writes no summary is truncated instead, and its run still ends with an answer", async () => {
  const script = (generation) => (asksForSummary(generation) ? "<|return|>" : answers("ok"));
  const { ask, client, dataDir } = await serveScript(script, { contextTokens: 1000 });
  const input = [...exchanges(6), { role: "user", content: "Next" }];
  expect(await ask({ input, ...COMPACTS })).toMatchObject({ output_text: "ok", truncated: { tool_results: 0 } });
  await expect(client.responses.compact({ model: "scripted", input })).rejects.toMatchObject({
    code: "compaction_failed",
  });
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true });
});

test("reasoning that fills the context gets room once, and then its answer is opened", async () => {
  const endless = thinks(Array.from({ length: 900 }, (_, n) => `idea ${n * 7919}`).join(" "));
  const script = ({ prompt }) => (spell(prompt).endsWith("final‹message›") ? "Enough.<|return|>" : endless);
  const { ask } = await serveScript(script, { contextTokens: 1000 });
  const response = await ask({ input: TASK, truncation: "auto" });
  expect(response).toMatchObject({ status: "completed", answer_forced: "context_full", output_text: "Enough." });
  expect(response.usage.rounds.map((round) => round.prompt_change)).toEqual([undefined, "truncated", undefined]);
});

test("the Agents SDK's compaction session compacts, and goes on", async () => {
  const { client, lastPrompt } = await serveScript(
    summarising(() => answers("ok")),
    { name: "gpt-oss-20b" },
  );
  const session = new OpenAIResponsesCompactionSession({
    ...{ client, model: "gpt-oss-20b", underlyingSession: new MemorySession() },
    shouldTriggerCompaction: () => true,
  });
  const agent = new Agent({ name: "otter", model: new OpenAIResponsesModel(client, "gpt-oss-20b") });
  const runner = new Runner({ tracingDisabled: true });
  for (const question of [TASK, "And the seals?"]) await runner.run(agent, question, { session });
  expect(lastPrompt()).toMatch(/Kelp Coast.*Summary 1.*And the seals/s);
  await session.runCompaction({ force: true, compactionMode: "input" });
  expect((await session.getItems()).at(-1).type).toBe("compaction");
  await runner.run(agent, "And the gulls?", { session });
  expect(lastPrompt()).toMatch(/Kelp Coast.*And the seals.*Summary 2.*And the gulls/s);
});
