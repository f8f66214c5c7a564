import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { createRuntime } from "../../src/index.ts";
import { statement } from "../../src/store/database.ts";
import { WAYS } from "../support/apis.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, collect, deferred, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";
import { commandsOn, entriesOf } from "../support/store/ledger.ts";
import { PRICE } from "../support/store/rounds.ts";
import { workedExample } from "../support/worked-example.ts";

const NEVER = new Promise(() => {});
const billOf = (entry) => [entry.outcome, entry.input_tokens, entry.output_tokens, entry.cost_pico_usd];

test("each round is one entry, with every count, the rates and the cost", async () => {
  let nowMs = 0;
  const { ask, services, tool } = await workedExample({ nowMs: () => nowMs });
  tool.calls.push = () => (nowMs += 7);
  const { id } = await ask();
  const [first, second, ...others] = await entriesOf(services);
  expect(first).toEqual({
    ...{ sequence: 1, version: 3, run_id: id, round: 1, choice: null, key: null, model: "scripted", api: "responses" },
    ...{ started_at: "2030-05-06T07:08:09.000Z", ended_at: "2030-05-06T07:08:09.000Z", prefill_ms: 0, decode_ms: 0 },
    ...{ outcome: "completed", source: "engine", input_tokens: 80, cached_tokens: 64, billed_cached_tokens: 64 },
    ...{ output_tokens: 25, analysis_tokens: 15, commentary_tokens: 0, final_tokens: 0, framing_tokens: 10 },
    ...{ reasoning_tokens: 15, tool_output_tokens: 0, context_tokens: 105, tool: "python", tool_calls: 1, tool_ms: 7 },
    ...{ own_input_tokens: null, own_output_tokens: null, chain: 0 },
    ...{ kind: "generation", prompt_change: null, reason: null, end_user: null, project: null, tags: null },
    ...{ upstream_id: null, upstream_model: null, service_tier: null, upstream_cost_pico_usd: null },
    ...{ cache_write_tokens: null, cache_write_rate_pico_usd: null, spent_tokens: 105, spent_pico_usd: "11100000" },
    ...{ repairs: [], cache_rule: "first-round", price_source: "test", input_rate_pico_usd: "75000" },
    ...{ cached_rate_pico_usd: "37500", output_rate_pico_usd: "300000", reasoning_rate_pico_usd: "300000" },
    ...{
      tool_rate_pico_usd: "0",
      cost_pico_usd: "11100000",
      previous_hash: "0".repeat(64),
      hash: second.previous_hash,
    },
  });
  expect(second).toMatchObject({ round: 2, cached_tokens: 104, billed_cached_tokens: 0, tool_output_tokens: 15 });
  expect([billOf(second), others]).toEqual([["completed", 120, 10, "12000000"], []]);
});

test("reasoning and tool calls are billed at rates of their own", async () => {
  const price = { ...PRICE, reasoning: 1_000_000n, tools: new Map([["python", 5_000_000_000n]]) };
  const { usage } = await (await workedExample({ prices: () => price })).ask();
  // 16 × 75,000 + 64 × 37,500 + 10 × 300,000 + 15 × 1,000,000 + the call.
  expect(usage.rounds.map((round) => round.cost_pico_usd)).toEqual(["5021600000", "12000000"]);
});

test("a model with no price is unpriced, not free", async () => {
  const { ask, dataDir } = await workedExample({ prices: () => undefined });
  expect((await ask()).usage).toMatchObject({
    cost_pico_usd: null,
    rounds: [{ cost_pico_usd: null }, { cost_pico_usd: null }],
  });
  const { runtime, json } = commandsOn(dataDir);
  expect((await json("usage")).total).toMatchObject({ input_tokens: 200, cost_pico_usd: null, unpriced_rounds: 2 });
  expect((await runtime("usage")).stdout).toMatch(/^total .* unpriced$/m);
});

test("what clients are told, through every API, is what the ledger holds, and it verifies", async () => {
  const script = [{ output: thinks("Add.") + runsPython("1+1"), cached: 5 }, answers(""), "Two.<|return|>"];
  const served = await serveScript(script, { prices: () => PRICE });
  const told = (await Promise.all(WAYS.map((way) => way.ask(served)))).map(({ counts }) => counts);
  script.splice(0, 3, answers(""), "Two.<|return|>");
  for (const { usage } of [await served.chat({ n: 3 }), await served.complete({ prompt: ["a", "b c"], n: 2 })]) {
    const { prompt_tokens: input, completion_tokens: output } = usage;
    told.push({ input, output, cached: usage.prompt_tokens_details.cached_tokens });
  }
  const sum = (count) => told.reduce((total, counts) => total + counts[count], 0);
  const cost = (sum("input") - sum("cached")) * 75_000 + sum("cached") * 37_500 + sum("output") * 300_000;
  expect(sum("output")).toBe(served.engine.generated);
  expect(await commandsOn(served.dataDir).json("audit", "verify")).toMatchObject({
    ok: true,
    total: {
      runs: 8,
      input_tokens: sum("input"),
      output_tokens: sum("output"),
      cached_tokens: 30,
      cost_pico_usd: String(cost),
    },
  });
});

test("a hang-up in round 2 bills round 1 and the part of round 2 that ran", async () => {
  const { ask, script, engine, services, settled } = await workedExample();
  script[1].gate = NEVER;
  const stream = await ask({ stream: true });
  await engine.stalled;
  stream.controller.abort();
  await settled;
  expect((await entriesOf(services)).map(billOf)).toEqual([
    ["completed", 80, 25, "11100000"],
    ["cancelled", 120, 9, "11700000"],
  ]);
});

test("a hang-up during a tool call marks that round as cancelled, and bills all of it", async () => {
  const { ask, tool, services, settled } = await workedExample({ result: "stall" });
  const stream = await ask({ stream: true });
  await tool.stalled;
  stream.controller.abort();
  await settled;
  expect((await entriesOf(services)).map(billOf)).toEqual([["cancelled", 80, 25, "11100000"]]);
});

test("a round that fails is billed for what it did, and one that was never admitted gets no entry", async () => {
  const { ask, script, services, engine, logged } = await workedExample();
  script[0] = { output: "<|channel|>final<|message|>line\n", after: "throw" };
  await expect(ask()).rejects.toMatchObject({ status: 500 });
  script[0] = { queued: true };
  const stream = await ask({ stream: true });
  await engine.stalled;
  stream.controller.abort();
  await vi.waitUntil(() => logged.filter(({ msg }) => msg === "run settled").length === 2, { timeout: 60_000 });
  expect((await entriesOf(services)).map(billOf)).toEqual([["failed", 80, 4, "7200000"]]);
  expect(await services.ledger.openRounds()).toBe(0);
});

test("a client hears of a round's end only once that is on disk", async () => {
  const { ask, services, server } = await workedExample();
  const { write } = services.database;
  const [reached, released] = [deferred(), deferred()];
  services.database.write = async (queries) => {
    const { sql, parameters } = queries[0].compile();
    if (sql.includes("insert into ledger") && parameters.at(-1) === 2) {
      reached.resolve();
      await released.promise;
    }
    return write(queries);
  };
  const heard = [];
  const hearing = (async () => {
    for await (const { type } of await ask({ stream: true })) heard.push(type);
  })();
  await reached.promise;
  await vi.waitUntil(() => heard.filter((type) => type === "response.output_text.delta").length === 6, {
    timeout: 60_000,
  });
  await fetch(`${server.url}/health`); // Whatever had been sent before this has arrived.
  expect(heard.at(-1)).toBe("response.output_text.delta");
  released.resolve();
  await hearing;
  expect(heard.at(-1)).toBe("response.completed");
});

test("an open round of a live process is left alone, and settled as interrupted once that has died", async () => {
  const { ask, script, engine, services, dataDir } = await workedExample();
  script[1].gate = NEVER;
  await ask({ stream: true, store: false });
  await engine.stalled;
  const noted = services.database.sql.selectFrom("open_rounds").select("content");
  const isNoted = async () => (await services.database.read(noted))[0]?.content.includes('"output_tokens":9');
  await vi.waitUntil(isNoted, { timeout: 60_000 });
  const { json } = commandsOn(dataDir);
  expect((await json("usage")).total.rounds).toBe(1);

  await services.database.close(); // Its lease ends, as if it had died.
  const [next, rival] = await Promise.all([workedExample({ dataDir }), workedExample({ dataDir })]);
  expect((await entriesOf(next.services)).map(billOf)).toEqual([
    ["completed", 80, 25, "11100000"],
    ["interrupted", 120, 9, "11700000"],
  ]);
  expect([await rival.services.ledger.openRounds(), (await json("audit", "verify")).ok]).toEqual([0, true]);
});

slowTest(
  "on a full disk runs are refused, and once there is room every token that was generated is entered",
  async () => {
    const { ask, services, engine, server } = await workedExample();
    const limitPages = (pages) => services.database.read(statement(`pragma max_page_count = ${pages}`));
    await limitPages(1); // SQLite takes this for the size that the file has now.
    let refusal = null;
    for (let runs = 0; refusal === null && runs < 100; runs += 1)
      refusal = await ask({ store: false }).then(
        () => null,
        (error) => error,
      );
    expect(refusal).toMatchObject({
      status: 503,
      code: "ledger_unavailable",
      message: expect.stringMatching(/disk is full/),
    });
    const generations = engine.generations.length;
    await expect(ask({ store: false })).rejects.toMatchObject({ status: 503, code: "ledger_unavailable" });
    expect([engine.generations.length, (await fetch(`${server.url}/health`)).status]).toEqual([generations, 503]);

    await limitPages(1_000_000);
    await vi.waitUntil(async () => (await fetch(`${server.url}/health`)).ok, { timeout: 60_000 });
    await ask({ store: false });
    const entries = await entriesOf(services);
    expect(entries.reduce((sum, entry) => sum + entry.output_tokens, 0)).toBe(engine.generated);
    expect(entries).toHaveLength(engine.generations.length);
  },
);

test("entries cannot be changed or removed through the database", async () => {
  const { ask, services } = await workedExample();
  await ask();
  for (const sql of ["update ledger set input_tokens = 1", "delete from ledger"])
    await expect(services.database.write([statement(sql)])).rejects.toThrow(/append-only/);
});

slowTest("the library and the chat command write to the one ledger, and leave no text in it", async () => {
  const { dataDir, runtime, json } = commandsOn(temporaryFolder());
  const library = await createRuntime({ model: "demo", tools: [], dataDir });
  const [events, chatted] = await Promise.all([
    collect(library.stream({ input: "Who are you, PLUGH?", store: false })),
    json("chat", "--model", "demo", "--tools", "none", "--no-save", "Who are you, PLUGH?"),
  ]);
  await library.close();
  const told = [events.at(-1).response, chatted].map(({ id, usage }) => ({
    run_id: id,
    cost_pico_usd: usage.cost_pico_usd,
  }));
  expect((await json("usage", "--by", "run")).rows).toEqual(
    expect.arrayContaining(told.map((run) => expect.objectContaining(run))),
  );
  expect((await runtime("audit", "verify")).stdout).toMatch(/^CONSISTENT: 2 entries/);
  expect(readFileSync(join(dataDir, "runtime.sqlite"), "latin1")).not.toContain("PLUGH");
});
