import { expect, onTestFinished, test, vi } from "vitest";
import { findKeptSpans } from "../../src/api/runs/prompt-spans.ts";
import { findRuns } from "../../src/audit/runs/find-runs.ts";
import { colourPrompt } from "../../src/console/runs/colour-prompt.ts";
import { Responses } from "../../src/store/responses.ts";
import { lines } from "../support/models/line-tokenizer.ts";
import { spell } from "../support/models/o200k.ts";
import { ADD, answers, calls, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { scriptedTool } from "../support/scripted-engine.ts";
import { slowTest } from "../support/slow.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { enter, PRICE, round, writerOn } from "../support/store/rounds.ts";
import { OLD, oldFolder } from "../support/store/version-1.ts";
import { workedExample } from "../support/worked-example.ts";
import { connectApi } from "./api.ts";

const part = (count, pico_usd) => ({ count, pico_usd });
const idsIn = ({ data }) => data.map(({ id }) => id);

/** As `spell` writes the ids that the engine was given. */
const spellPrompt = (rounds, index) =>
  [...findKeptSpans(rounds, index), ...rounds[index].text.prompt]
    .map(({ text, control }) => (control ? `‹${text.slice(2, -2)}›` : text))
    .join("");

test("the worked run's rounds have their parts, whose costs add up, and their messages", async () => {
  const served = await workedExample();
  const { id } = await served.ask();
  const { rounds, usage, title } = await connectApi(served).get(`runs/${id}`);
  expect(rounds.map(({ parts }) => parts)).toEqual([
    {
      ...{ cached: part(64, "2400000"), new: part(16, "1200000") },
      ...{ analysis: part(15, "4500000"), framing: part(10, "3000000"), tool: part(1, "0") },
    },
    {
      // Under the first-round rule, a later round's cached tokens are billed as input.
      ...{ cached: part(104, "7800000"), reread: part(1, "75000"), new: part(15, "1125000") },
      ...{ final: part(6, "1800000"), framing: part(4, "1200000") },
    },
  ]);
  expect(usage).toMatchObject({ rounds: 2, input_tokens: 200, cached_tokens: 64, cost_pico_usd: "23100000" });
  expect(title).toBe(`${"line ".repeat(40)}…`);
  expect(rounds.map(({ text }) => text.messages)).toEqual([
    [
      { type: "analysis", text: lines(12) },
      { type: "call", name: "python", text: lines(3) },
      { type: "result", text: lines(6), failed: false },
    ],
    [{ type: "final", text: lines(6) }],
  ]);

  const textIn = (index, name) =>
    colourPrompt(rounds, index)
      .flatMap((span) => (span.part === name ? span.text : []))
      .join("");
  // The last 16 tokens of the first prompt: 13 lines, the end of the message, and the opener's 2.
  expect(textIn(0, "new")).toBe(`${lines(13)}<|end|><|start|>assistant`);
  expect(textIn(1, "reread")).toBe("<|call|>");
  expect(textIn(1, "new")).toMatch(/^<\|start\|>python.*line\n<\|end\|><\|start\|>assistant$/s);
});

async function longRun(count, body, contextTokens) {
  let made = 0;
  const script = ({ prompt }) => {
    if (spell(prompt.slice(-90)).includes("write only the summary")) return "Summary.<|return|>";
    return made < count ? thinks(`Step ${++made}.`) + runsPython(`count(${made})`) : answers("Done.");
  };
  const limits = { rounds: 2 * count, toolCalls: count };
  const served = await serveScript(script, { contextTokens, limits, result: `<|end|> ${"word ".repeat(80)}` });
  const { id } = await served.ask({ tools: [PYTHON], ...body });
  return { ...served, id, run: await connectApi(served).get(`runs/${id}`) };
}

slowTest.each([
  ["appended", {}, 8000, null],
  ["truncated", { truncation: "auto" }, 1200, "truncated"],
  ["compacted", { context_management: [{ type: "compaction" }] }, 1200, "compacted"],
])("each prompt that the engine got can be rebuilt from the record: %s", async (_, body, context, change) => {
  const { run, engine } = await longRun(12, body, context);
  const given = engine.generations.map(({ prompt }) => spell(prompt));
  expect(run.rounds.map((_, index) => spellPrompt(run.rounds, index))).toEqual(given);
  expect(run.rounds.map(({ entry }) => entry.prompt_change)).toContain(change);
});

slowTest("a run's record grows with its rounds, and not with their square", async () => {
  const size = async (count) => {
    const { services, id } = await longRun(count, {}, 20_000);
    return JSON.stringify(await services.forKey(null).responses.readRecord(id)).length;
  };
  expect((await size(80)) / (await size(20))).toBeLessThan(4.1);
});

slowTest("an approved call is a round without a prompt, and the next has the whole prompt", async () => {
  const functions = [{ name: "note", parameters: { type: "object" } }];
  const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions }) });
  const served = await serveScript([answers("Done.")], { tools: { book } });
  const input = [
    { role: "user", content: "Hi" },
    { type: "mcp_approval_request", id: "mcpr_1", server_label: "book", name: "note", arguments: "{}" },
    { type: "mcp_approval_response", approval_request_id: "mcpr_1", approve: true },
  ];
  const { id } = await served.ask({ tools: [{ type: "mcp", server_label: "book" }], input });
  const { get } = connectApi(served);
  const { rounds } = await get(`runs/${id}`);
  expect(rounds[0]).toMatchObject({ entry: { round: 0 }, text: { prompt: [], messages: [{}, { text: "Noted" }] } });
  expect(spellPrompt(rounds, 1)).toBe(served.lastPrompt());
  expect((await get("runs")).data).toMatchObject([{ id, title: "(call approved)" }]);
});

test("hidden reasoning is in no reply, also where a later prompt holds it", async () => {
  const script = [thinks("The secret plan.") + runsPython("1 + 1"), answers("Two.")];
  const served = await serveScript(script, { api: { reasoning: "hidden" } });
  const { id } = await served.ask({ tools: [PYTHON] });
  const { get } = connectApi(served);
  const run = await get(`runs/${id}`);
  expect(run.messages.map(({ text }) => text)).toEqual(["1 + 1", "2", "Two."]);
  expect(served.lastPrompt()).toContain("secret");
  expect(JSON.stringify([run, await get("runs"), await get("responses")])).not.toContain("secret");
});

test("a run that is not stored, or is deleted, has its entries alone", async () => {
  const served = await serveScript([answers("Otters float.")]);
  const deleted = await served.ask();
  await served.client.responses.delete(deleted.id);
  for (const { id } of [deleted, await served.ask({ store: false }), await served.chat(), await served.message()]) {
    const run = await connectApi(served).get(`runs/${id}`);
    expect(run).toMatchObject({ title: null, response: null, messages: null, rounds: [{ entry: { run_id: id } }] });
    expect(JSON.stringify(run)).not.toContain("Otters");
  }
});

slowTest("a response that an earlier release stored has its output and its entries", async () => {
  const served = await serveScript([], { dataDir: oldFolder(), now: () => new Date(0) });
  const { get } = connectApi(served);
  const { id, output, usage } = (await get("responses?order=asc", OLD.secret)).data[0];
  const run = await get(`runs/${id}`, OLD.secret);
  expect(run.rounds.map(({ entry, text }) => [entry.input_tokens, text])).toEqual(
    usage.rounds.map(({ input_tokens }) => [input_tokens, null]),
  );
  expect(run.messages.at(-1)).toEqual({ type: "final", text: output.at(-1).content[0].text });
});

onBoth((kind) => {
  async function serve(script) {
    const { url } = await newPlace(kind);
    let seconds = 0;
    const now = () => new Date(Date.UTC(2030, 4, 6) + 1000 * Math.floor(seconds));
    const served = await serveScript(script, { databaseUrl: url, prices: () => PRICE, now });
    return { ...served, ...connectApi(served), wait: (more) => (seconds += more) };
  }

  test("a key sees its own runs, and an admin everyone's counts and nobody else's text", async () => {
    const { services, ask, get } = await serve([answers("Otters float.")]);
    const [ana, bo] = [await keyFor(services, "ana"), await keyFor(services, "bo")];
    const admin = await keyFor(services, "root", { admin: true });
    const anas = await ask({ input: "Tell me of otters" }, as(ana));
    const bos = await ask({ input: "Seals" }, as(bo));

    expect((await get("runs", ana)).data).toMatchObject([{ id: anas.id, title: "Tell me of otters" }]);
    expect(idsIn(await get("responses", bo))).toEqual([bos.id]);
    expect(await get(`runs/${anas.id}`, bo)).toMatchObject({ status: 404 });
    expect(await get(`runs?after=${anas.id}`, bo)).toMatchObject({ status: 404 });
    expect(await get("runs?key=ana", bo)).toMatchObject({ status: 403 });
    expect(await get("runs")).toMatchObject({ status: 401 });

    const seen = await Promise.all(
      ["runs", "runs?key=ana", `runs/${anas.id}`, "responses"].map((it) => get(it, admin)),
    );
    expect(idsIn(seen[0]).sort()).toEqual([anas.id, bos.id].sort());
    expect(idsIn(seen[1])).toEqual([anas.id]);
    expect(seen[2].usage.input_tokens).toBe(anas.usage.input_tokens);
    expect(JSON.stringify(seen)).not.toMatch(/otters|Seals/i);
  });

  test("a run that stops after its tool is not shown as completed, and one that hands a call over is", async () => {
    const script = [calls("functions.add", "{}")];
    const { ask, client, get, engine, wait } = await serve(script);
    await ask({ tools: [ADD], store: false });
    script.splice(0, 1, runsPython("1"), { queued: true });
    const statuses = async (query = "") => (await get(`runs${query}`)).data.map(({ status }) => status);

    wait(1);
    const { id } = await ask({ tools: [PYTHON], background: true });
    await engine.stalled;
    expect(await statuses()).toEqual(["in_progress", "completed"]);
    await client.responses.cancel(id);
    expect(await statuses("?has=failure")).toEqual(["cancelled"]);
    await client.responses.delete(id);
    expect(await statuses("?has=failure")).toEqual(["unfinished"]);
    expect(await get(`runs/${id}`)).toMatchObject({ status: "unfinished" });
  });

  test("a list does not load a large response for its status", async () => {
    const { ask, get } = await serve([answers("Yes.")]);
    const small = await ask({});
    await ask({
      tools: [
        { ...ADD, defer_loading: true, description: "a".repeat(300_000) },
        { type: "tool_search", execution: "client", description: "Finds", parameters: {} },
      ],
    });
    const find = vi.spyOn(Responses.prototype, "find");
    onTestFinished(() => find.mockRestore());
    expect((await get("runs")).data.map(({ status }) => status)).toEqual(["completed", "completed"]);
    expect(find.mock.calls).toEqual([[small.id]]);
  });

  test("a search reads the ledger a window at a time, misses no run at an edge, and stops on a hang-up", async () => {
    const database = await (await newPlace(kind)).open();
    const ended = (index) => new Date(1000 * Math.floor(index / 2)).toISOString();
    const rounds = [0, 1, 2, 3, 4, 5, 6, 7, 8].map((n) => round({ run_id: `r${n}`, ended_at: ended(n) }));
    await enter(await writerOn(database), rounds);
    const find = (query, signal) =>
      findRuns(database, { filter: {}, limit: 9, ...query }, { signal, windowEntries: 2 });
    expect(await find({ limit: 4 })).toEqual({ ids: ["r8", "r7", "r6", "r5"], hasMore: true });
    expect(await find({ after: "r5" })).toEqual({ ids: ["r4", "r3", "r2", "r1", "r0"], hasMore: false });
    expect((await find({ filter: { since: ended(2), until: ended(6) } })).ids).toEqual(["r5", "r4", "r3", "r2"]);

    const hangUp = new AbortController();
    const searching = find({ api: "chat" }, hangUp.signal);
    hangUp.abort();
    await expect(searching).rejects.toThrow("aborted");
  });

  test("the list filters, and its pages have each run once, also where runs end at the same time", async () => {
    const script = [answers("ok")];
    const { ask, chat, get, wait } = await serve(script);
    const ids = [];
    for (const user of ["u1", "u2", "u1", "u2"]) ids.push((await ask({ user })).id);
    wait(86_400);
    script.unshift(runsPython("1"), runsPython("2"));
    const withTool = (await ask({ tools: [PYTHON] })).id;
    wait(1);
    script.splice(0, 2, calls("functions.nothing", "{}"));
    const repaired = (await chat()).id;

    const paged = [];
    for (let page = { has_more: true }; page.has_more; paged.push(...idsIn(page)))
      page = await get(`runs?limit=2${paged.length > 0 ? `&after=${paged.at(-1)}` : ""}`);
    expect(paged).toEqual([repaired, withTool, ...ids.toSorted().reverse()]);
    expect(idsIn(await get("runs?has=tool"))).toEqual([withTool]);
    expect(idsIn(await get("runs?has=repair"))).toEqual([repaired]);
    expect(idsIn(await get("runs?has=failure"))).toEqual([]);
    expect(idsIn(await get("runs?api=chat"))).toEqual([repaired]);
    expect(idsIn(await get("runs?user=u2")).sort()).toEqual([ids[1], ids[3]].sort());
    expect(idsIn(await get("runs?since=2030-05-07"))).toEqual([repaired, withTool]);
    expect(await get("runs?colour=red")).toMatchObject({ status: 400 });

    const first = await get("responses?limit=3");
    const rest = await get(`responses?after=${first.last_id}`);
    expect([first.has_more, rest.has_more]).toEqual([true, false]);
    expect([...idsIn(first), ...idsIn(rest)]).toEqual([withTool, ...ids.toSorted().reverse()]);
  });
});
