/** Behind a provider, with no price file. It charges $0.10 a million for input and $0.50 for output. */
import { afterAll, expect, test } from "vitest";
import { McpTool } from "../../../tools/mcp/mcp-tool.ts";
import {
  callsFunction,
  DONE,
  delta,
  figures,
  finishes,
  says,
  serveUpstream,
  stalls,
} from "../../support/servers/chat-upstream.ts";
import { sendJson } from "../../support/servers/loopback.ts";
import { startHttpServer } from "../../support/servers/mcp-server.mjs";
import { as, keyFor } from "../../support/store/keys.ts";
import { verdictOf } from "../../support/store/ledger.ts";

const options = { prices: () => undefined, cacheRule: "all-rounds" };
const [served, silent] = [await serveUpstream(options), await serveUpstream(options)];
const mcp = await startHttpServer({});
afterAll(() => mcp.stop());
const book = new McpTool("book", { url: mcp.url }, { timeoutSeconds: 30 });
const roomy = await serveUpstream({ ...options, context: 100_000, tools: { book } });
let nowMs = 2e12;
const flaky = await serveUpstream({ ...options, now: () => new Date(nowMs) });
const fresh = await serveUpstream(options);
const { upstream, ask, chat, services, entries } = served;
served.client.apiKey = await keyFor(services, "anyone");
const OVER_BUDGET = { status: 429, code: "budget_exceeded" };

const charges = (prompt, output, more = {}) => ({
  choices: [],
  usage: { ...figures(prompt, output), cost: (prompt + 5 * output) / 1e7, ...more },
});
const answering = (prompt, output, more?) => [says("Yes."), finishes(), charges(prompt, output, more), DONE];
const drops = (response) => response.destroy();
const entriesFor = async (name) => (await entries()).filter(({ key }) => key === name);

/** Two rounds of different shapes show both rates. */
async function learnRates() {
  upstream.plays(answering(100, 900), answering(3000, 10));
  await ask();
  await ask();
}

test("the provider's cost is the bill, and its id, model and tier are kept", async () => {
  const first = delta({ role: "assistant" }, { id: "gen-1", model: "openai/scripted", service_tier: "flex" });
  upstream.plays([first, ...answering(1400, 600)]);
  const { id, usage } = await ask();
  expect(usage.cost_pico_usd).toBe("440000000");
  expect(await entries(id)).toMatchObject([
    {
      ...{ upstream_id: "gen-1", upstream_model: "openai/scripted", service_tier: "flex", price_source: "upstream" },
      ...{ upstream_cost_pico_usd: "440000000", cost_pico_usd: "440000000", input_rate_pico_usd: null },
      ...{ spent_tokens: 2000, spent_pico_usd: "440000000" },
    },
  ]);
});

test("a gateway's fee is added to what the user's own key was charged behind it", async () => {
  const cost_details = { upstream_inference_cost: 0.000019 };
  upstream.plays(answering(100, 20, { cost: 0.000001, is_byok: true, cost_details }));
  expect((await ask()).usage.cost_pico_usd).toBe("20000000");
});

test.each([
  ["reasoning", { total_tokens: 730 }, [30, 700, null, null]],
  [
    "cached tokens",
    { total_tokens: 730, cache_read_input_tokens: 500, cache_creation_input_tokens: 100 },
    [630, 100, 500, 100],
  ],
  ["nothing", { total_tokens: 0 }, [30, 100, null, null]],
])("a total shows that the provider left %s out of its parts", async (_, more, counts) => {
  upstream.plays([says("A"), finishes(), { usage: { prompt_tokens: 30, completion_tokens: 100, ...more } }, DONE]);
  const [entry] = await entries((await ask()).id);
  expect([entry.input_tokens, entry.output_tokens, entry.cached_tokens, entry.cache_write_tokens]).toEqual(counts);
});

test("a stop sequence keeps the provider's counts, and nothing after it is shown", async () => {
  const usage = { prompt_tokens_details: { cached_tokens: 49_000 } };
  upstream.plays([says("One. "), says("END two"), says(" three"), finishes(), charges(50_000, 5, usage), DONE]);
  const { id, choices } = await chat({ stop: ["END"] });
  expect([choices[0].message.content, choices[0].finish_reason]).toEqual(["One. ", "stop"]);
  expect(await entries(id)).toMatchObject([{ source: "upstream", cached_tokens: 49_000, output_tokens: 5 }]);
});

test("after a stop sequence, a provider that fails or never ends does not cost the answer", async () => {
  upstream.plays(
    [says("One. END"), { error: { message: "Gone." } }],
    [says("One. END"), ...Array(4200).fill(says(" a")), stalls],
  );
  for (const _ of [1, 2]) expect((await chat({ stop: ["END"] })).choices[0].message.content).toBe("One. ");
});

test("each attempt that may have been charged is an entry, and a refusal is none", async () => {
  await learnRates();
  const refuses = (status) => [(response) => sendJson(response, { error: "Not now." }, status)];
  for (const [first, lost] of [
    [[drops], 1],
    [[delta({ role: "assistant" }, { id: "gen-lost" })], 1],
    [refuses(504), 1],
    [refuses(429), 0],
    [refuses(503), 0],
  ]) {
    upstream.plays(first, answering(100, 20));
    const { id, status, usage } = await ask();
    expect([status, usage.cost_pico_usd, usage.total_tokens]).toEqual(["completed", "20000000", 120]);
    const made = await entries(id);
    const { own_input_tokens: prompt } = made[0];
    const attempt = { outcome: "failed", source: "unknown", cost_pico_usd: null, spent_tokens: prompt };
    expect(made).toMatchObject([...Array(lost).fill(attempt), { outcome: "completed", round: lost + 1 }]);
  }
  expect((await entries()).filter(({ upstream_id }) => upstream_id === "gen-lost")).toHaveLength(1);
  expect((await verdictOf(services.ledger)).fault).toBeNull();
});

test.each([
  ["hang-ups", [stalls]],
  ["answers with zero usage", answering(0, 0)],
  ["dropped connections", [drops]],
])("%s spend a budget in dollars by our own count", async (kind, reply) => {
  await learnRates();
  // A prompt has about 3,070 tokens, which cost $0.000307. So $0.001 covers three.
  const name = kind.replaceAll(" ", "-");
  const key = as(await keyFor(services, name, { budget_pico_usd: "1000000000" }));
  let hangUp: AbortController;
  upstream.plays(kind === "hang-ups" ? [() => hangUp.abort(), ...reply] : reply);
  const attempt = () => {
    hangUp = new AbortController();
    return ask({ input: " word".repeat(3000) }, { ...key, signal: hangUp.signal });
  };
  for (let sent = 0; sent < 4; sent += 1) {
    await attempt().catch(() => undefined);
    await expect.poll(() => services.ledger.openRounds()).toBe(0);
  }
  await expect(attempt()).rejects.toMatchObject(OVER_BUDGET);
  const made = await entriesFor(name);
  expect([upstream.requests.length, made.length]).toEqual([3, 3]);
  for (const { own_input_tokens, input_tokens, spent_pico_usd } of made) {
    expect(input_tokens).toBe(kind.includes("zero") ? 0 : null);
    expect(Number(spent_pico_usd) / own_input_tokens / 100_000).toBeCloseTo(1, 1);
  }
});

test("a large budget is not sent as a limit, and is still not passed", async () => {
  const key = as(await keyFor(services, "large", { budget_tokens: 1e6 }));
  upstream.plays(answering(100, 20));
  await ask({}, key);
  expect(upstream.requests[0]).not.toHaveProperty("max_tokens");

  // Both are sent the same limit, and together they would pass it.
  const shared = as(await keyFor(services, "shared", { budget_tokens: 1000 }));
  const bothSent = () => expect.poll(() => upstream.requests.length).toBe(2);
  upstream.plays([bothSent, ...Array(800).fill(says(" a")), finishes(), DONE]);
  const ends = await Promise.all([ask({}, shared), ask({}, shared)]);
  expect(ends.map((end) => end.incomplete_details?.reason)).toContain("budget_exceeded");
  const spent = (await entriesFor("shared")).reduce((sum, entry) => sum + entry.spent_tokens, 0);
  expect(spent).toBeLessThanOrEqual(1000);
  expect(spent).toBeGreaterThan(990);
});

test("behind a provider that gives no cost, a budget in dollars gets one round, and then the remedy", async () => {
  const key = as(await keyFor(silent.services, "ada", { budget_pico_usd: "1000000000" }));
  silent.upstream.plays(answering(100, 20, { cost: undefined }));
  const outcomes = await Promise.allSettled([1, 2, 3].map(() => silent.ask({}, key)));
  expect(silent.upstream.requests).toHaveLength(1);
  const refusal = { ...OVER_BUDGET, message: expect.stringContaining("--prices") };
  expect(outcomes.flatMap(({ reason }) => reason ?? [])).toMatchObject([refusal, refusal]);
});

test("an outage before the first cost does not shut out budgets in dollars for good", async () => {
  const key = as(await keyFor(flaky.services, "ada", { budget_pico_usd: "1000000000" }));
  flaky.upstream.plays([drops], [drops], [drops], answering(100, 20));
  for (const _ of [1, 2]) await flaky.ask({}, key).catch(() => undefined);
  await expect(flaky.ask({}, key)).rejects.toMatchObject(OVER_BUDGET);
  expect(flaky.upstream.requests).toHaveLength(3);
  nowMs += 60_000;
  for (const _ of [1, 2]) expect((await flaky.ask({}, key)).status).toBe("completed");
});

test.each([
  [1000, "budget_exceeded"],
  [20_000, "max_output_tokens"],
])("with a budget of %i tokens, a provider that stops at a limit gives %s", async (budget_tokens, reason) => {
  const key = as(await keyFor(roomy.services, `limit-${budget_tokens}`, { budget_tokens }));
  roomy.upstream.plays([says("Ye"), finishes("length"), charges(100, 900), DONE]);
  expect((await roomy.ask({}, key)).incomplete_details).toEqual({ reason });
});

test("a run that begins with an approved call costs what the provider charged", async () => {
  const key = as(await keyFor(roomy.services, "approver"));
  const tools = [{ type: "mcp", server_label: "book", require_approval: "always" }];
  const calling = [callsFunction("book_add", '{"a":2,"b":3}'), finishes("tool_calls"), charges(100, 20), DONE];
  roomy.upstream.plays(calling, answering(100, 20));
  const { id, output } = await roomy.ask({ tools }, key);
  const input = [{ type: "mcp_approval_response", approval_request_id: output.at(-1).id, approve: true }];
  const { usage } = await roomy.ask({ tools, previous_response_id: id, input }, key);
  expect([usage.rounds.length, usage.cost_pico_usd]).toEqual([2, "20000000"]);
  expect((await verdictOf(roomy.services.ledger)).fault).toBeNull();
});

test("before the provider has given a cost, an attempt still spends a budget in dollars", async () => {
  const key = as(await keyFor(fresh.services, "ada", { budget_pico_usd: "600000000" }));
  fresh.upstream.plays([drops]);
  // About 3,070 tokens at $0.15 a million leave too little for the retry.
  await expect(fresh.ask({ input: " word".repeat(3000) }, key)).rejects.toMatchObject(OVER_BUDGET);
  const [entry, ...others] = await fresh.entries();
  expect([entry.spent_pico_usd, others]).toEqual([String(entry.own_input_tokens * 150_000), []]);
});
