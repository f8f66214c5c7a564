/** The example's rounds have 80 + 25 and 120 + 10 tokens, and cost 11,100,000 and 12,000,000. */
import { expect, test } from "vitest";
import { answers, deferred, serveScript } from "../support/scripted.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { commandsOn, entriesOf } from "../support/store/ledger.ts";
import { workedExample } from "../support/worked-example.ts";

async function limitedTo(limits, options) {
  const served = await workedExample(options);
  const key = as(await keyFor(served.services, "ada", limits));
  return { ...served, key, ask: (body) => served.ask(body, key) };
}

const endOf = ({ status, incomplete_details, usage }) => [status, incomplete_details?.reason, usage.total_tokens];
const OVER_BUDGET = { status: 429, code: "budget_exceeded", type: "insufficient_quota" };

test.each([
  [235, ["completed", undefined, 235]],
  [230, ["incomplete", "budget_exceeded", 230]],
  [225, ["incomplete", "budget_exceeded", 105]],
  [90, ["incomplete", "budget_exceeded", 90]],
])("a budget of %i tokens is never passed, and the next run gets a 429", async (budget_tokens, end) => {
  const { ask, script } = await limitedTo({ budget_tokens });
  expect(endOf(await ask())).toEqual(end);
  script.length = 0;
  await expect(ask({ input: "line\n".repeat(100) })).rejects.toMatchObject(OVER_BUDGET);
});

test("a budget in money cuts the round that would pass it", async () => {
  // 11,100,000 for round 1, and 9,000,000 for round 2's prompt, leave 1,000,000: three tokens at 300,000.
  // Round 1 may count on no cache: 6,000,000 for its prompt leave room for 50 tokens.
  const { ask } = await limitedTo({ budget_pico_usd: "21100000" });
  const response = await ask();
  expect([...endOf(response), response.usage.cost_pico_usd]).toEqual([
    "incomplete",
    "budget_exceeded",
    228,
    "21000000",
  ]);
  await expect(ask()).rejects.toThrow(/has spent \$0\.000021 of its \$0\.0000211/);
});

test("a budget in money cannot be spent on a model that has no price", async () => {
  const { ask } = await limitedTo({ budget_pico_usd: "1000000000000" }, { prices: () => undefined });
  await expect(ask()).rejects.toMatchObject({ ...OVER_BUDGET, message: expect.stringMatching(/no price/) });
});

test.each([undefined, 40])(
  "a budget holds for runs at once in two processes, with max_output_tokens %s",
  async (max_output_tokens) => {
    const first = await limitedTo({ budget_tokens: 1500 });
    const second = await workedExample({ dataDir: first.dataDir });
    const asks = Array.from({ length: 20 }, (_, index) =>
      (index % 2 ? first : second).ask({ max_output_tokens }, first.key),
    );
    const outcomes = await Promise.allSettled(asks);
    const told = outcomes.reduce((sum, { value }) => sum + (value?.usage.total_tokens ?? 0), 0);
    const entered = (await entriesOf(first.services)).reduce((sum, entry) => sum + entry.context_tokens, 0);
    expect(told).toBe(entered);
    // What is left is too little for the larger prompt.
    expect([entered <= 1500, entered >= 1500 - 120]).toEqual([true, true]);
    for (const { reason } of outcomes) if (reason !== undefined) expect(reason).toMatchObject(OVER_BUDGET);
    expect(await commandsOn(first.dataDir).json("keys", "list")).toMatchObject([{ spent_tokens: entered }]);
  },
);

test.each([
  ["day", "2030-05-06T23:59:59.999Z", "2030-05-07T00:00:00Z"],
  ["month", "2030-05-31T23:59:59.999Z", "2030-06-01T00:00:00Z"],
])("a budget for a %s begins again with the next", async (budget_period, last, next) => {
  let time = "2030-05-06T07:00:00Z";
  const { ask } = await limitedTo({ budget_tokens: 300, budget_period }, { now: () => new Date(time) });
  await ask();
  time = last;
  await expect(ask()).rejects.toMatchObject(OVER_BUDGET);
  time = next;
  expect((await ask()).status).toBe("completed");
});

test("requests a minute hold for runs at once, and the refusal says when to come back", async () => {
  let nowMs = 0;
  const { ask } = await limitedTo({ requests_per_minute: 3 }, { now: () => new Date(nowMs) });
  const outcomes = await Promise.allSettled(Array.from({ length: 10 }, () => ask()));
  expect(outcomes.flatMap(({ value }) => value?.status ?? [])).toEqual(Array(3).fill("completed"));
  nowMs = 45_000;
  const refusal = await ask().catch((error) => error);
  expect([refusal.status, refusal.code, refusal.headers.get("retry-after")]).toEqual([
    429,
    "rate_limit_exceeded",
    "15",
  ]);
  nowMs = 60_000;
  expect((await ask()).status).toBe("completed");
});

test("tokens a minute are checked before every round", async () => {
  const { ask } = await limitedTo({ tokens_per_minute: 224 });
  expect(endOf(await ask())).toEqual(["incomplete", "rate_limit_exceeded", 105]);
});

test("Chat Completions and Messages say that a budget cut them short", async () => {
  const { chat, anthropic, message, services, script } = await workedExample();
  script[0] = { output: `<|channel|>final<|message|>${"line\n".repeat(500)}<|return|>` };
  const cut = { incomplete_details: { reason: "budget_exceeded" } };
  const { choices } = await chat({}, as(await keyFor(services, "ada", { budget_tokens: 100 })));
  expect(choices).toMatchObject([{ finish_reason: "length", ...cut }]);
  anthropic.apiKey = await keyFor(services, "bob", { budget_tokens: 100 });
  expect(await message()).toMatchObject({ stop_reason: "max_tokens", ...cut });
  await expect(message()).rejects.toMatchObject({ status: 429, error: { error: { type: "rate_limit_error" } } });
});

test.each([{ budget_tokens: 100 }, { tokens_per_minute: 100 }])(
  "a prompt that %j refuses to its first choice is not served unbilled to its second",
  async (limits) => {
    const { complete, services, engine } = await serveScript(["Two.<|return|>"]);
    const key = as(await keyFor(services, "ada", limits));
    const { choices, usage } = await complete({ prompt: [[1], Array(500).fill(1), [1, 1]], n: 2 }, key);
    expect(choices.map(({ text }) => text)).toEqual(["Two.", "Two.", "", "", "Two.", "Two."]);
    expect([engine.generations.map(({ prompt }) => prompt.length), usage.prompt_tokens]).toEqual([[1, 1, 2, 2], 3]);
  },
);

test("a key's use of a model that has no price is not listed as free", async () => {
  const { ask, dataDir } = await limitedTo({}, { prices: () => undefined, now: () => new Date() });
  await ask();
  const { runtime, json } = commandsOn(dataDir);
  expect((await runtime("keys", "list")).stdout).toMatch(/total +unpriced +235 /);
  expect(await json("keys", "list")).toMatchObject([{ spent_tokens: 235, unpriced_rounds: 2 }]);
});

test.each([1_000_000, 5000])(
  "30 runs that a budget of %i tokens can afford all generate at once",
  async (budget_tokens) => {
    const allBegun = deferred();
    const script = [{ output: answers("One two three."), gate: allBegun.promise }];
    const { ask, engine, services } = await serveScript(script, { contextTokens: 100_000 });
    const key = as(await keyFor(services, "ada", { budget_tokens }));
    const replies = Promise.all(Array.from({ length: 30 }, () => ask({}, key)));
    await expect.poll(() => engine.generations.length, { timeout: 20_000 }).toBe(30);
    allBegun.resolve();
    expect((await replies).map(({ status }) => status)).toEqual(Array(30).fill("completed"));
  },
);
