import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { computeCharge } from "../../src/usage/cost.ts";
import { findPriceWarning, loadPrices } from "../../src/usage/prices/price-book.ts";
import { temporaryFolder } from "../support/files.ts";
import { round } from "../support/store/rounds.ts";

/** A Monday. */
const NOW = "2030-05-06T07:08:09.000Z";

function load(content, priceFrom = null) {
  const prices = join(temporaryFolder(), "prices.json");
  writeFileSync(prices, JSON.stringify(content));
  return loadPrices({ prices, priceFrom });
}

const liteLlm = (fields) => ({
  "acme/m": { litellm_provider: "acme", input_cost_per_token: 1e-6, output_cost_per_token: 4e-6, ...fields },
});
const openRouter = (fields) => ({
  data: [{ id: "acme/m", pricing: { prompt: "0.000001", completion: "0.000004", ...fields } }],
});
const modelsDev = (cost, more) => ({ acme: { models: { m: { cost: { input: 1, output: 4, ...cost }, ...more } } } });
const genai = (prices, more) => [{ id: "acme", models: [{ id: "m", match: { equals: "m" }, prices, ...more }] }];
const ownBook = (rates, tiers) => ({
  prices: [
    { model: "m", effective: "2026-01-01", source: "s", usdPerMillionTokens: { input: 1, output: 4, ...rates }, tiers },
  ],
});
const tiered = (base, price) => ({ base, tiers: [{ start: 200_000, price }] });

/** Dollars a million: 1 and 4, with 1.25 for a cache write; 2 and 6 above 200,000 tokens; 3 and 12 with priority. */
const FORMATS = {
  LiteLLM: liteLlm({
    cache_creation_input_token_cost: 1.25e-6,
    cache_creation_input_token_cost_above_1hr: 2e-6,
    input_cost_per_token_above_200k_tokens: 2e-6,
    output_cost_per_token_above_200k_tokens: 6e-6,
    input_cost_per_token_priority: 3e-6,
    output_cost_per_token_priority: 12e-6,
    input_cost_per_image: 0.01,
  }),
  OpenRouter: openRouter({
    input_cache_write: "0.00000125",
    request: "0",
    web_search: "0.01",
    overrides: [{ min_prompt_tokens: 200_000, prompt: "0.000002", completion: "0.000006" }],
  }),
  "models.dev": modelsDev(
    { cache_write: 1.25, tiers: [{ tier: { type: "context", size: 200_000 }, input: 2, output: 6 }] },
    {
      experimental: {
        modes: { fast: { cost: { input: 3, output: 12 }, provider: { body: { service_tier: "priority" } } } },
      },
    },
  ),
  "genai-prices": genai(
    { input_mtok: tiered(1, 2), output_mtok: tiered(4, 6), cache_write_mtok: 1.25 },
    {
      price_variants: [
        { when: { processing: "batch" }, prices: { input_mtok: 0.5 } },
        { when: { service_tier: "priority" }, prices: { input_mtok: 3, output_mtok: 12 } },
      ],
    },
  ),
  "our book": ownBook({ cacheWrite: 1.25 }, [
    { aboveInputTokens: 200_000, usdPerMillionTokens: { input: 2, output: 6 } },
    { serviceTier: "priority", usdPerMillionTokens: { input: 3, output: 12 } },
  ]),
};

const charge = (book, given, time = NOW) => computeCharge(round({ output_tokens: 1000, ...given }), book("m", time));
const microUsd = (...args) => Number(charge(...args).cost_pico_usd) / 1e6;

test.each(Object.keys(FORMATS))("%s: a long prompt and a cache write are billed at their own rates", async (format) => {
  const book = await load(FORMATS[format]);
  expect([200_000, 200_001].map((input_tokens) => microUsd(book, { input_tokens }))).toEqual([204_000, 406_002]);
  // A later choice is billed no input.
  expect(microUsd(book, { input_tokens: 0, context_tokens: 301_000 })).toBe(6000);
  expect(charge(book, { input_tokens: 1000, cache_write_tokens: 400 })).toMatchObject({
    input_rate_pico_usd: "1000000",
    cache_write_rate_pico_usd: "1250000",
    cost_pico_usd: "5100000000",
  });
  expect(charge(book, { input_tokens: 1000 }).cache_write_rate_pico_usd).toBeNull();
});

test.each(Object.keys(FORMATS).filter((format) => format !== "OpenRouter"))(
  "%s: the service tier that the provider names is billed",
  async (format) => {
    const book = await load(FORMATS[format]);
    const costs = [null, "default", "priority"].map((service_tier) =>
      microUsd(book, { input_tokens: 1000, service_tier }),
    );
    expect(costs).toEqual([5000, 5000, 15_000]);
  },
);

test("a rate for both a long prompt and a service tier wins, and cached tokens follow the input's tier", async () => {
  const book = await load(
    liteLlm({
      input_cost_per_token_above_200k_tokens_flex: 1.5e-6,
      input_cost_per_token_flex: 0.5e-6,
      input_cost_per_token_above_200k_tokens: 2e-6,
    }),
  );
  expect(charge(book, { input_tokens: 300_000, service_tier: "flex" })).toMatchObject({
    input_rate_pico_usd: "1500000",
    cached_rate_pico_usd: "1500000",
    output_rate_pico_usd: "4000000",
  });
});

test("LiteLLM's ranges and aliases, and models.dev's older tier, are read", async () => {
  const range = (from, rate) => ({ range: [from, 1e6], input_cost_per_token: rate, output_cost_per_token: 0 });
  const ranged = {
    m: { alias_of: "x" },
    x: { litellm_provider: "a", tiered_pricing: [range(0, 1e-6), range(200_000, 2e-6)] },
  };
  for (const file of [ranged, modelsDev({ context_over_200k: { input: 2, output: 6 } })]) {
    const book = await load(file);
    const rates = [0, 200_001].map((input_tokens) => charge(book, { input_tokens }).input_rate_pico_usd);
    expect(rates).toEqual(["1000000", "2000000"]);
  }
});

test.each([
  ["LiteLLM", liteLlm({ off_peak_pricing: { hours_utc: "16:30-00:30", input_cost_per_token: 0.5e-6 } })],
  ["OpenRouter", openRouter({ overrides: [{ utc_start: 1630, utc_end: 30, prompt: "0.0000005" }] })],
  [
    "genai-prices",
    {
      providers: genai([
        { prices: { input_mtok: 0.5, output_mtok: 4 } },
        { constraint: { start_time: "00:30:00Z", end_time: "16:30:00Z" }, prices: { input_mtok: 1, output_mtok: 4 } },
      ]),
    },
  ],
])("%s: off-peak hours may pass midnight", async (_format, file) => {
  const book = await load(file);
  const rates = ["00:29", "00:30", "16:29", "16:30"].map((clock) => book("m", `2030-05-06T${clock}:00.000Z`).input);
  expect(rates).toEqual([500_000n, 1_000_000n, 1_000_000n, 500_000n]);
});

test("a change of price holds from its date, and weekdays are those of the file's zone", async () => {
  const weekend = { weekday_timezone: "Asia/Shanghai", windows: [{ hours_utc: "00:00-00:00", weekdays: [6, 7] }] };
  const book = await load(
    liteLlm({
      scheduled_pricing: [{ effective_at: "2030-05-07T08:00:00Z", input_cost_per_token: 2e-6 }],
      off_peak_pricing: { ...weekend, input_cost_per_token: 0.5e-6 },
    }),
  );
  const rates = ["07T07:59", "07T08:00", "10T15:59", "10T16:00"].map(
    (time) => book("m", `2030-05-${time}:00.000Z`).input,
  );
  expect(rates).toEqual([1_000_000n, 2_000_000n, 2_000_000n, 500_000n]);

  const dated = await load(
    genai([
      { prices: { input_mtok: tiered(1, 2), output_mtok: 4 } },
      { constraint: { start_date: "2030-05-07" }, prices: { input_mtok: 1, output_mtok: 4 } },
    ]),
  );
  const long = { input_tokens: 300_000 };
  expect([microUsd(dated, long), microUsd(dated, long, "2030-05-07T00:00:00.000Z")]).toEqual([604_000, 304_000]);
});

test.each([
  [liteLlm({ input_cost_per_request: 0.005 }), /acme\/m.*cannot be honoured.*input_cost_per_request/],
  [liteLlm({ off_peak_pricing: { hours_utc: "night" } }), /off_peak_pricing\.hours_utc/],
  [openRouter({ request: "0.005" }), /it has request/],
  [openRouter({ overrides: [{ region: "eu", prompt: "0.000002" }] }), /it has region/],
  [modelsDev({ tiers: [{ tier: { type: "output", size: 5 }, input: 2 }] }), /cost\.tiers\[0\]\.tier\.type/],
  [genai({ input_mtok: 1, output_mtok: 4, requests_kcount: 5 }), /it has requests_kcount/],
  [ownBook({}, [{ usdPerMillionTokens: { input: 2 } }]), /tiers\[0\].*aboveInputTokens, serviceTier or both/],
  [{ acme: { models: { m: { price: 1 } } } }, /has no prices/],
])("a rate that cannot be honoured is refused by its name: %#", async (file, cause) => {
  await expect(load(file).then((book) => book("m", NOW))).rejects.toThrow(cause);
});

test("listings that differ only in a tier are not guessed between, and another model's fee stops nothing", async () => {
  const other = (fields) => ({ "other/m": liteLlm({ litellm_provider: "other", ...fields })["acme/m"] });
  const book = await load({ ...liteLlm(), ...other({ input_cost_per_token_flex: 0.5e-6 }) });
  expect(() => book("m", NOW)).toThrow(/2 different prices/);
  const picked = await load({ ...liteLlm(), ...other({ input_cost_per_request: 1 }) }, "acme");
  expect(picked("m", NOW).input).toBe(1_000_000n);
});

test("near misses are suggested, and a surcharge that is not applied is named", async () => {
  const listing = liteLlm({ regional_processing_uplift_multiplier_eu: 1.1 })["acme/m"];
  const file = { "acme/gpt-oss:20b": listing, "acme/whisper": listing };
  const book = await load(file);
  expect(findPriceWarning(book, "gpt-oss-20b", "p.json")).toBe(
    "p.json has no price for gpt-oss-20b today. Did you mean acme/gpt-oss:20b? Give that id with --price-from.",
  );
  expect(findPriceWarning(book, "whisper", "p.json")).toMatch(/uplift_multiplier_eu for whisper, which is not applied/);
  await expect(load(file, "acm").then((it) => it("m", NOW))).rejects.toThrow(/Did you mean acme\?/);
  const builtIn = await loadPrices({ prices: null, priceFrom: null });
  expect(builtIn.suggest("openai/gpt-oss-120b")).toMatch(/^It has gpt-oss-120b/);
});
