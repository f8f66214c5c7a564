/** Behind a provider, with LiteLLM's file: dollars a million are 1 and 4, and ten times that for gpt-oss-120b. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../src/index.ts";
import { computeCharge } from "../../src/usage/cost.ts";
import { maxSpending } from "../../src/usage/limits.ts";
import { loadPrices } from "../../src/usage/prices/price-book.ts";
import { temporaryFolder } from "../support/files.ts";
import { callsFunction, chatUpstream, DONE, figures, finishes, says } from "../support/servers/chat-upstream.ts";
import { loopback, sendJson } from "../support/servers/loopback.ts";
import { slowTest } from "../support/slow.ts";
import { as } from "../support/store/keys.ts";
import { commandsOn } from "../support/store/ledger.ts";
import { round } from "../support/store/rounds.ts";

function writePrices() {
  const path = join(temporaryFolder(), "prices.json");
  const small = {
    ...{ litellm_provider: "acme", input_cost_per_token: 1e-6, output_cost_per_token: 4e-6 },
    ...{ cache_creation_input_token_cost: 1.25e-6, input_cost_per_token_priority: 3e-6 },
    ...{ input_cost_per_token_above_2k_tokens: 2e-6, output_cost_per_token_above_2k_tokens: 6e-6 },
    ...{ output_cost_per_token_above_2k_tokens_priority: 9e-6, cache_read_input_token_cost: 1e-7 },
  };
  const large = { litellm_provider: "acme", input_cost_per_token: 1e-5, output_cost_per_token: 4e-5 };
  writeFileSync(path, JSON.stringify({ "acme/gpt-oss-20b": small, "acme/gpt-oss-120b": large }));
  return path;
}

/** The server, with a key that has a budget of a dollar. */
async function serveProvider(settings) {
  const upstream = await chatUpstream([{ id: "openai/gpt-oss-20b" }]);
  const commands = commandsOn(temporaryFolder());
  const { secret } = await commands.json("keys", "create", "ada", "--budget-usd", "1");
  const { dataDir } = commands;
  const server = await serve({ engine: "chat", engineUrl: [upstream.url], tools: [], port: 0, dataDir, ...settings });
  onTestFinished(() => server.close().then(upstream.close));
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: secret, maxRetries: 0 });
  return { ...commands, upstream, url: server.url, ask: (body) => client.responses.create({ input: "Hi", ...body }) };
}

const reply = (origin, usage, first = says("Hi.")) => [
  { ...first, ...origin },
  { ...finishes(), ...origin },
  { choices: [], usage: { ...figures(1000, 100, 0), ...usage }, ...origin },
  DONE,
];

test("the model, service tier and cache writes that a reply names are what is billed", async () => {
  const prices = writePrices();
  const { upstream, ask, json } = await serveProvider({ prices, priceFrom: "acme/gpt-oss-20b" });
  const cases = [
    [{ model: "openai/gpt-oss-20b:free" }, {}, 1400],
    [{ service_tier: "priority" }, {}, 3400],
    [{}, { prompt_tokens_details: { cached_tokens: 0, cache_write_tokens: 400 } }, 1500],
    [{}, figures(3000, 100, 0), 6600],
    [{ model: "openai/gpt-oss-120b" }, {}, 14_000],
  ];
  for (const [origin, usage, microUsd] of cases) {
    upstream.plays(reply(origin, usage));
    expect((await ask()).usage.cost_pico_usd).toBe(String(microUsd * 1e6));
  }
  expect((await json("usage", "--model", "gpt-oss-120b")).total.cost_pico_usd).toBe("14000000000");
  expect(await json("audit", "verify", "--prices", prices, "--price-from", "acme/gpt-oss-20b")).toMatchObject({
    ok: true,
  });
});

slowTest("a budget in dollars needs a rate for a paid search, which is added to the provider's cost", async () => {
  const service = await loopback((_, response) => sendJson(response, { results: [] }));
  onTestFinished(service.close);
  const browser = { search: "tavily", searchUrl: service.url, searchKey: "k" };
  const searching = { tools: [{ type: "web_search" }] };

  const unpriced = await serveProvider({ tools: ["browser"], browser });
  await expect(unpriced.ask(searching)).rejects.toThrow(/searches with tavily have no price.*browser\.usdPerSearch/);
  expect(unpriced.upstream.requests).toEqual([]);

  const { upstream, ask, json, url } = await serveProvider({
    tools: ["browser"],
    browser: { ...browser, usdPerSearch: 0.005 },
  });
  const usage = { cost: 0.00044 };
  upstream.plays(reply({}, usage, callsFunction("browser_search", '{"query":"x"}')), reply({}, usage));
  expect([(await ask(searching)).usage.cost_pico_usd, service.calls.length]).toEqual(["5880000000", 1]);
  expect((await json("audit", "verify")).ok).toBe(true);

  const { secret } = await json("keys", "create", "boss", "--admin");
  const query = `start_time=${Math.floor(Date.now() / 1000) - 3600}&group_by=line_item`;
  const costs = await fetch(`${url}/v1/organization/costs?${query}`, as(secret));
  const results = (await costs.json()).data.flatMap((bucket) => bucket.results);
  expect(results.map(({ line_item, cost_pico_usd }) => [line_item, cost_pico_usd]).sort()).toEqual([
    ["gpt-oss-20b, browser.search_calls", "5000000000"],
    ["gpt-oss-20b, provider_charges", "880000000"],
  ]);
});

test("no round costs more than was reserved for it", async () => {
  const price = (await loadPrices({ prices: writePrices(), priceFrom: null }))("gpt-oss-20b", "2030");
  const share = fc.double({ min: 0, max: 1, noNaN: true });
  const tier = fc.constantFrom(null, "priority", "flex");
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 4000 }),
      fc.nat(500),
      share,
      tier,
      (input_tokens, output_tokens, written, service_tier) => {
        const cache_write_tokens = Math.floor(input_tokens * written);
        const { cost_pico_usd } = computeCharge(
          round({ input_tokens, output_tokens, cache_write_tokens, service_tier }),
          price,
        );
        const demand = { inputTokens: input_tokens, tools: [], isAtProvider: true };
        return BigInt(cost_pico_usd) <= maxSpending(demand, output_tokens, price).picoUsd;
      },
    ),
    { seed: 1 },
  );
  // On our own engine no service tier or cache write can apply.
  expect(maxSpending({ inputTokens: 1000, tools: [] }, 100, price).picoUsd).toBe(1_400_000_000n);
});
