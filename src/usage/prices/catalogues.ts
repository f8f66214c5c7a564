/** The price files of LiteLLM, OpenRouter and models.dev. They list many providers' models, with no dates. */
import { basename, extname } from "node:path";
import type { Price } from "../cost.ts";
import { invalidPrices, PER_MILLION, priceOf, type Quote } from "./quote.ts";

export interface Listing {
  readonly id: string;
  readonly provider?: unknown;
  readonly quote: Quote;
}

type Fields = Readonly<Record<string, unknown>>;

const MAX_NAMED: number = 12;

const fieldsOf = (value: unknown): Fields => (typeof value === "object" && value !== null ? (value as Fields) : {});
const childrenOf = (value: unknown): [string, Fields][] =>
  Object.entries(fieldsOf(value)).map(([name, child]) => [name, fieldsOf(child)]);

const numberOf = (rate: unknown): number => (typeof rate === "object" ? Number.NaN : Number(rate));

/** These files write 0 for reasoning that has no price of its own, and is billed as output. */
const unlessZero = (rate: unknown): unknown => (numberOf(rate) === 0 ? undefined : rate);

const liteLlm = (data: Fields): Listing[] =>
  childrenOf(data)
    .filter(([, model]) => "input_cost_per_token" in model || "litellm_provider" in model)
    .map(([id, model]) => ({
      id,
      provider: model.litellm_provider,
      quote: {
        source: `litellm:${id}`,
        perDigits: 0,
        input: model.input_cost_per_token,
        cached: model.cache_read_input_token_cost,
        output: model.output_cost_per_token,
        reasoning: unlessZero(model.output_cost_per_reasoning_token),
      },
    }));

const openRouter = (data: Fields): Listing[] =>
  childrenOf(Array.isArray(data) ? data : data.data)
    .filter(([, model]) => "pricing" in model && typeof model.id !== "object")
    .map(([, { id, pricing }]) => {
      const { prompt, completion, input_cache_read: cached, internal_reasoning } = fieldsOf(pricing);
      // A router, whose price depends on the model that it picks, has -1.
      const rates = numberOf(prompt) === -1 ? {} : { input: prompt, cached, output: completion };
      const quote = { source: `openrouter:${id}`, perDigits: 0, ...rates, reasoning: unlessZero(internal_reasoning) };
      return { id: String(id), quote };
    });

function modelsDevListing(id: string, cost: unknown, provider?: string): Listing {
  const { input, output, reasoning, cache_read: cached } = fieldsOf(cost);
  const rates = { input, cached, output, reasoning: unlessZero(reasoning) };
  return { id, provider, quote: { source: `models.dev:${id}`, perDigits: PER_MILLION, ...rates } };
}

/** Reads models.dev's `api.json`, or one of its single-model files, which is named after the model. */
const modelsDev = (data: Fields, path: string): Listing[] =>
  "cost" in data
    ? [modelsDevListing(basename(path, extname(path)), data.cost)]
    : childrenOf(data).flatMap(([provider, { models }]) =>
        childrenOf(models).map(([id, { cost }]) => modelsDevListing(`${provider}/${id}`, cost, provider)),
      );

/** Empty if the file is in none of the three formats. */
export const listingsOf = (data: unknown, path: string): Listing[] =>
  [liteLlm, openRouter, modelsDev].map((read) => read(fieldsOf(data), path)).find(({ length }) => length > 0) ?? [];

const lastPartOf = (id: string): string => id.slice(id.lastIndexOf("/") + 1).toLowerCase();
const ratesOf = ({ input, cached, output, reasoning }: Price): string => [input, cached, output, reasoning].join();

/** `from` is a provider, or the id of one listing. Throws if the matching listings have different prices. */
export function listedPrice(
  listings: readonly Listing[],
  model: string,
  from: string | null,
  path: string,
): Price | undefined {
  const named = listings.filter(({ id }) => lastPartOf(id) === lastPartOf(model));
  const exact = listings.filter(({ id }) => id === (from ?? model));
  const isFrom = ({ id, provider }: Listing): boolean =>
    from === null || provider === from || id.startsWith(`${from}/`);
  const ids = (among: readonly Listing[]): string =>
    [...among.slice(0, MAX_NAMED).map(({ id }) => id), ...(among.length > MAX_NAMED ? ["…"] : [])].join(", ");

  const fitting = exact.length > 0 ? exact : named.filter(isFrom);
  if (fitting.length === 0 && from !== null && !listings.some(isFrom)) {
    const remedy = named.length > 0 ? `For ${model} it has ${ids(named)}.` : "Check --price-from.";
    throw invalidPrices(`${path} has no provider or model ${JSON.stringify(from)}.`, remedy);
  }
  const prices = fitting.flatMap(({ id, quote }) => priceOf(quote, `${id} in ${path}`) ?? []);
  if (new Set(prices.map(ratesOf)).size <= 1) return prices[0];
  const problem = `${path} has ${prices.length} different prices for ${model}: ${ids(fitting)}.`;
  throw invalidPrices(problem, "Pick one with --price-from, by its provider or its id.");
}
