import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseUsd, toDollars, usdText } from "../../src/usage/money.ts";
import { loadPrices } from "../../src/usage/prices/price-book.ts";
import { temporaryFolder } from "../support/files.ts";

const NOW = "2030-01-01T00:00:00.000Z";

function load(name, content, priceFrom = null) {
  const prices = join(temporaryFolder(), name);
  writeFileSync(prices, typeof content === "string" ? content : JSON.stringify(content));
  return loadPrices({ prices, priceFrom });
}
const ratesOf = (price) => price && [price.input, price.cached, price.output, price.reasoning].map(Number);
const bookOf = (...prices) => `prices:\n${prices.map((price) => `  - { model: m, source: s, ${price} }\n`).join("")}`;

test.each([
  ["0.0375", 6, 37_500n],
  [0.049999999999999996, 6, 50_000n],
  [7.5e-8, 0, 75_000n],
  ["0.0000000000005", 0, 1n],
  ["0.00000000000049", 0, 0n],
  ["-1", 0, undefined],
  ["1,5", 0, undefined],
  ["", 0, undefined],
])("$%s for 10^%i tokens is %s picodollars a token", (dollars, digits, expected) => {
  expect(parseUsd(dollars, digits)).toBe(expected);
});

test("money is shown exactly", () => {
  expect([23_100_000n, 0n, 10n ** 13n, -5n * 10n ** 11n, null].map(usdText)).toEqual([
    "$0.0000231",
    "$0.00",
    "$10.00",
    "-$0.50",
    "unpriced",
  ]);
  fc.assert(fc.property(fc.bigInt({ min: 0n, max: 10n ** 24n }), (amount) => parseUsd(toDollars(amount)) === amount));
});

test("the built-in book has a price from its date on, and none before or for other models", async () => {
  const book = await loadPrices({ prices: null, priceFrom: null });
  const times = ["2025-08-31T23:59:59.999Z", "2026-06-30T23:59:59.999Z", "2026-07-01T00:00:00.000Z"];
  expect(times.map((time) => ratesOf(book("gpt-oss-20b", time)))).toEqual([
    undefined,
    [100_000, 100_000, 500_000, 500_000],
    [75_000, 37_500, 300_000, 300_000],
  ]);
  expect(book("small", NOW)).toBeUndefined();
});

const LITELLM = {
  sample_spec: { input_cost_per_token: 0, output_cost_per_token: 0, litellm_provider: "one of many" },
  "groq/openai/gpt-oss-20b": {
    input_cost_per_token: 7.5e-8,
    cache_read_input_token_cost: 3.75e-8,
    output_cost_per_token: 3e-7,
    litellm_provider: "groq",
  },
  "dall-e": { litellm_provider: "openai", input_cost_per_pixel: 1e-8 },
};
const COST = { input: 0.075, output: 0.3, cache_read: 0.0375 };
const PRICING = {
  prompt: "0.000000075",
  completion: "0.0000003",
  input_cache_read: "0.0000000375",
  internal_reasoning: "0",
};

test.each([
  ["model_prices.json", LITELLM],
  [
    "models.json",
    {
      data: [
        { id: "openai/gpt-oss-20b", pricing: PRICING },
        { id: "openrouter/auto", pricing: { prompt: "-1" } },
      ],
    },
  ],
  ["api.json", { groq: { models: { "openai/gpt-oss-20b": { cost: COST }, free: {} } } }],
  ["gpt-oss-20b.toml", "\ufeffname = 'GPT OSS'\r\n[cost]\r\ninput = 0.075\r\noutput = 0.30\r\ncache_read = 0.0375\r\n"],
])("%s is read as it is", async (name, content) => {
  const book = await load(name, content);
  expect([ratesOf(book("gpt-oss-20b", NOW)), book("gpt-oss-120b", NOW)]).toEqual([
    [75_000, 37_500, 300_000, 300_000],
    undefined,
  ]);
});

test("providers that disagree are never guessed between", async () => {
  const both = {
    ...LITELLM,
    "together_ai/openai/gpt-oss-20b": {
      input_cost_per_token: 5e-8,
      output_cost_per_token: 2e-7,
      litellm_provider: "together_ai",
    },
  };
  const priceFrom = async (provider) => (await load("p.json", both, provider))("gpt-oss-20b", NOW);
  await expect(priceFrom(null)).rejects.toThrow(/2 different prices.*groq\/.*together_ai\/.*--price-from/);
  await expect(priceFrom("grok")).rejects.toThrow(/no provider or model "grok"/);
  expect(ratesOf(await priceFrom("together_ai"))).toEqual([50_000, 50_000, 200_000, 200_000]);
});

const RATES = "usdPerMillionTokens: { input: 1, output: 2 }";

test("a book names its model in any case, and may give a time", async () => {
  const book = await load(
    "prices.yaml",
    bookOf(`effective: 2030-01-01 02:00+02:00, ${RATES}`).replace("model: m", "model: M"),
  );
  expect([book("m", "2029-12-31T23:59:59.999Z"), book("m", NOW).output]).toEqual([undefined, 2_000_000n]);
});

test.each([
  [bookOf(`effective: 01/02/2026, ${RATES}`), /prices\[0\]\.effective.*2026-07-01/],
  [bookOf("effective: 2026-01-01, usdPerMillionTokens: { input: 1 }"), /usdPerMillionTokens\.output/],
  [bookOf("effective: 2026-01-01, usdPerMillionTokens: { input: 1, output: 2, cache: 1 }"), /"cache"/],
  [bookOf("effective: 2026-01-01, usdPerMillionTokens: { input: -1, output: 2 }"), /input rate of m.*no price/],
  [bookOf(`effective: 2026-01-01, ${RATES}`, `effective: 2026-01-01, ${RATES}`), /two prices for m/],
  ["model,price\nm,1\n", /has no prices/],
])("a faulty book is refused with the cause: %#", async (content, cause) => {
  await expect(load("prices.yaml", content)).rejects.toThrow(cause);
});
