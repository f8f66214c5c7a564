import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test, vi } from "vitest";
import { packagePath } from "../../../src/package-path.ts";
import { statement } from "../../../src/store/database.ts";
import { temporaryFolder } from "../../support/files.ts";
import { answers, collect, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";
import { newPlace, onBoth } from "../../support/store/databases.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { entriesOf } from "../../support/store/ledger.ts";
import { PRICE } from "../../support/store/rounds.ts";

const HI = { model: "scripted", messages: [{ role: "user", content: "Hi" }] };
const STREAM = { stream: true };
const PRICED = { prices: () => PRICE, now: () => new Date("2025-07-06T07:08:09Z") };

const payload = (receipt) => JSON.parse(Buffer.from(receipt.split(".")[1], "base64url"));
const fetchKey = async ({ server }, call) => (await fetch(`${server.url}/v1/public-key`, call)).text();

function save(folder, name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

test("every API's reply has the receipt of its entry, streamed too, where the official clients show it", async () => {
  const served = await serveScript([answers("Hello")], PRICED);
  const { ask, chat, complete, message, client, anthropic } = served;
  const lastOf = async (stream) => (await collect(await stream)).at(-1);
  const replies = [
    await ask(),
    await client.responses.stream({ model: "scripted", input: "Hi" }).finalResponse(),
    await chat(),
    await client.chat.completions.stream(HI).finalChatCompletion(),
    await lastOf(chat({ ...STREAM, stream_options: { include_usage: true } })),
    await complete(),
    await lastOf(complete(STREAM)),
    await message(),
    (await collect(anthropic.messages.stream({ ...HI, max_tokens: 100 }))).at(-2),
  ];
  const entries = await entriesOf(served.services);
  expect(entries).toHaveLength(replies.length);
  for (const [index, entry] of entries.entries()) {
    const { input_tokens, output_tokens, ended_at, run_id } = entry;
    const cost_pico_usd = String(input_tokens * 75_000 + output_tokens * 300_000);
    expect(payload(replies[index].receipt)).toMatchObject({
      run_id,
      key: null,
      rounds: [{ round: 1, ended_at, input_tokens, output_tokens, input_rate_pico_usd: "75000", cost_pico_usd }],
    });
  }
});

test("a stream that asked for no usage has a choice in every chunk, and one receipt for all its choices", async () => {
  const { chat } = await serveScript([answers("Hello")], PRICED);
  const chunks = await collect(await chat({ ...STREAM, n: 2 }));
  expect(chunks.map(({ choices }) => choices.length)).toEqual(chunks.map(() => 1));
  const ends = chunks.filter(({ choices }) => choices[0].finish_reason);
  expect(ends.map(({ choices, receipt }) => [choices[0].index, receipt && payload(receipt).rounds.length])).toEqual([
    [0, undefined],
    [1, 2],
  ]);
  expect(chunks.at(-1)).toBe(ends[1]);
});

test("a run that fails has a receipt for what it used, unless the ledger could not be written", async () => {
  const { server, services } = await serveScript([{ output: "<|channel|>final<|message|>He", after: "throw" }], PRICED);
  const post = async (body) => {
    const request = { method: "POST", headers: { "content-type": "application/json" } };
    return (
      await fetch(`${server.url}/v1/chat/completions`, { ...request, body: JSON.stringify({ ...HI, ...body }) })
    ).text();
  };
  for (const body of [{}, STREAM])
    expect(payload((await post(body)).match(/"receipt":"(.*?)"/)[1]).rounds).toMatchObject([{ output_tokens: 4 }]);
  const refuse = "create trigger full before insert on ledger begin select raise(abort, 'disk full'); end";
  await services.database.write([statement(refuse)]);
  expect(JSON.parse(await post())).toMatchObject({ receipt: null, error: { code: "ledger_unavailable" } });
  await services.database.write([statement("drop trigger full")]);
});

test("the manual's script accepts a receipt and works out its cost, and refuses one that was changed", async () => {
  const served = await serveScript([{ output: runsPython("1+1"), cached: 16 }, answers("2")], PRICED);
  const { receipt, usage } = await served.ask({ tools: [PYTHON] });
  const folder = temporaryFolder();
  const [, source] = readFileSync(packagePath("docs/statements.md"), "utf8").match(
    /```js\n(\/\/ check-receipt.*?)```/s,
  );
  const args = [save(folder, "check-receipt.mjs", source), save(folder, "key.json", await fetchKey(served))];
  const check = (text) => promisify(execFile)(process.execPath, [...args, text]);
  expect((await check(receipt)).stdout).toContain(`${usage.cost_pico_usd} picodollars`);
  const [header, , signature] = receipt.split(".");
  const changed = Buffer.from(JSON.stringify({ ...payload(receipt), key: "eve" })).toString("base64url");
  await expect(check(`${header}.${changed}.${signature}`)).rejects.toThrow(/not signed by this key/);
});

onBoth((kind) => {
  slowTest("a team checks two months offline, with a run across their border, a hang-up and refusals", async () => {
    const { settings, runtime, json } = await newPlace(kind);
    let time = "2025-07-31T23:59:59Z";
    let script = [runsPython("1+1"), answers("2")];
    const served = await serveScript(
      () => {
        const next = script.shift();
        if (script.length === 0) time = "2025-08-01T00:00:01Z";
        return next;
      },
      { ...settings, postgres: undefined, prices: () => PRICE, now: () => new Date(time) },
    );
    const { ask, client, services, engine } = served;
    const ada = as(await keyFor(services, "ada", { budget_tokens: 100_000, budget_period: "month" }));
    const across = await ask({ tools: [PYTHON] }, ada);

    script = [{ output: "<|channel|>final<|message|>He", after: "stall" }];
    const hangUp = new AbortController();
    const { value: created } = await (await ask(STREAM, { ...ada, signal: hangUp.signal }))
      [Symbol.asyncIterator]()
      .next();
    await engine.stalled;
    hangUp.abort();
    const lost = await vi.waitUntil(async () => {
      const stored = await client.responses.retrieve(created.response.id, {}, ada);
      return stored.status === "cancelled" && stored;
    });

    await services.keys.setLimits("ada", { budget_tokens: 10 });
    for (const _ of [1, 2]) {
      await expect(ask({}, ada)).rejects.toMatchObject({ status: 429 });
      await services.refusals.flush();
    }

    const folder = temporaryFolder();
    const key = save(folder, "key.json", await fetchKey(served, ada));
    expect(await json("audit", "public-key")).toEqual(JSON.parse(readFileSync(key, "utf8")));
    const [july, august] = await Promise.all(
      ["2025-07", "2025-08"].map((month) => json("audit", "statement", "--key", "ada", "--month", month, "-o", folder)),
    );
    const [first, second] = across.usage.rounds;
    const spent_tokens = second.input_tokens + second.output_tokens + lost.usage.total_tokens;
    expect(july).toMatchObject({ entries: 1, cost_pico_usd: first.cost_pico_usd });
    expect([july.refusals, august.refusals]).toEqual([{}, { budget_exceeded: 2 }]);
    expect(august).toMatchObject({ entries: 2, budget: { period: "month", tokens: 10, spent_tokens } });

    const replies = save(folder, "replies.jsonl", JSON.stringify(across));
    const check = ({ file }, ...more) => runtime("audit", "check", file, "--public-key", key, replies, ...more);
    expect(await check(july)).toMatchObject({ code: 0, stdout: expect.stringMatching(/^OK/) });
    const lacking = await check(august, "--json");
    const { cost_pico_usd } = lost.usage;
    expect([lacking.code, JSON.parse(lacking.stdout).unreceipted]).toMatchObject([
      2,
      { cost_pico_usd, runs: [{ run_id: lost.id, outcome: "cancelled", cost_pico_usd }] },
    ]);
    expect((await check(august, save(folder, "fetched.txt", lost.receipt))).code).toBe(0);
  });

  test("a credit verifies, lowers the bill and frees the budget, and is no run", async () => {
    const { settings, runtime, json } = await newPlace(kind);
    const served = await serveScript([answers("Hello")], { ...settings, postgres: undefined, prices: () => PRICE });
    const ada = as(await keyFor(served.services, "ada", { budget_pico_usd: "1000000000000" }));
    const adjust = (...amount) => json("audit", "adjust", "--key", "ada", ...amount, "--reason", "Outage on 3 July");
    await adjust("--charge-usd", "1");
    await expect(served.ask({}, ada)).rejects.toMatchObject({ code: "budget_exceeded" });
    expect(await adjust("--credit-usd", "$1.25")).toMatchObject({
      kind: "adjustment",
      cost_pico_usd: "-1250000000000",
    });
    const { usage } = await served.ask({}, ada);
    const total = { runs: 1, rounds: 1, cost_pico_usd: String(BigInt(usage.cost_pico_usd) - 250_000_000_000n) };
    const csv = join(settings.dataDir, "all.csv");
    expect(await json("audit", "verify")).toMatchObject({ fault: null, entries: 3, total });
    await runtime("audit", "export", "-o", csv);
    expect(await json("audit", "verify", csv)).toMatchObject({ fault: null, total });
    expect((await json("usage")).total).toMatchObject(total);
  });
});
