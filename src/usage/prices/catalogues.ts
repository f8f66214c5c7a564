/** The price files of LiteLLM, OpenRouter and models.dev. They list many providers' models, with no dates. */
import { basename, extname } from "node:path";
import type { Price } from "../cost.ts";
import { invalidPrices, PER_MILLION, parsePrice, type Quote } from "./quote.ts";

export interface PriceListing {
  readonly id: string;
  readonly provider?: unknown;
  readonly quote: Quote;
}

type Fields = Readonly<Record<string, unknown>>;

const MAX_NAMED: number = 12;

const asFields = (value: unknown): Fields => (typeof value === "object" && value !== null ? (value as Fields) : {});
const listChildren = (value: unknown): [string, Fields][] =>
  Object.entries(asFields(value)).map(([name, child]) => [name, asFields(child)]);

const toNumber = (rate: unknown): number => (typeof rate === "object" ? Number.NaN : Number(rate));

/** These files write 0 for reasoning that has no price of its own, and is billed as output. */
const unlessZero = (rate: unknown): unknown => (toNumber(rate) === 0 ? undefined : rate);

const liteLlm = (data: Fields): PriceListing[] =>
  listChildren(data)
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

const openRouter = (data: Fields): PriceListing[] =>
  listChildren(Array.isArray(data) ? data : data.data)
    .filter(([, model]) => "pricing" in model && typeof model.id !== "object")
    .map(([, { id, pricing }]) => {
      const { prompt, completion, input_cache_read: cached, internal_reasoning } = asFields(pricing);
      // A router, whose price depends on the model that it picks, has -1.
      const rates = toNumber(prompt) === -1 ? {} : { input: prompt, cached, output: completion };
      const quote = { source: `openrouter:${id}`, perDigits: 0, ...rates, reasoning: unlessZero(internal_reasoning) };
      return { id: String(id), quote };
    });

function modelsDevListing(id: string, cost: unknown, provider?: string): PriceListing {
  const { input, output, reasoning, cache_read: cached } = asFields(cost);
  const rates = { input, cached, output, reasoning: unlessZero(reasoning) };
  return { id, provider, quote: { source: `models.dev:${id}`, perDigits: PER_MILLION, ...rates } };
}

/** Reads models.dev's `api.json`, or one of its single-model files, which is named after the model. */
const modelsDev = (data: Fields, path: string): PriceListing[] =>
  "cost" in data
    ? [modelsDevListing(basename(path, extname(path)), data.cost)]
    : listChildren(data).flatMap(([provider, { models }]) =>
        listChildren(models).map(([id, { cost }]) => modelsDevListing(`${provider}/${id}`, cost, provider)),
      );

/** Empty if the file is in none of the three formats. */
export const parseListings = (data: unknown, path: string): PriceListing[] =>
  [liteLlm, openRouter, modelsDev].map((read) => read(asFields(data), path)).find(({ length }) => length > 0) ?? [];

const bareModelName = (id: string): string => id.slice(id.lastIndexOf("/") + 1).toLowerCase();
const ratesKey = ({ input, cached, output, reasoning }: Price): string => [input, cached, output, reasoning].join();

/** `from` is a provider, or the id of one listing. Throws if the matching listings have different prices. */
export function findPrice(
  listings: readonly PriceListing[],
  model: string,
  from: string | null,
  path: string,
): Price | undefined {
  const named = listings.filter(({ id }) => bareModelName(id) === bareModelName(model));
  const exact = listings.filter(({ id }) => id === (from ?? model));
  const isFrom = ({ id, provider }: PriceListing): boolean =>
    from === null || provider === from || id.startsWith(`${from}/`);
  const ids = (among: readonly PriceListing[]): string =>
    [...among.slice(0, MAX_NAMED).map(({ id }) => id), ...(among.length > MAX_NAMED ? ["…"] : [])].join(", ");

  const fitting = exact.length > 0 ? exact : named.filter(isFrom);
  if (fitting.length === 0 && from !== null && !listings.some(isFrom)) {
    const remedy = named.length > 0 ? `For ${model} it has ${ids(named)}.` : "Check --price-from.";
    throw invalidPrices(`${path} has no provider or model ${JSON.stringify(from)}.`, remedy);
  }
  const prices = fitting.flatMap(({ id, quote }) => parsePrice(quote, `${id} in ${path}`) ?? []);
  if (new Set(prices.map(ratesKey)).size <= 1) return prices[0];
  const problem = `${path} has ${prices.length} different prices for ${model}: ${ids(fitting)}.`;
  throw invalidPrices(problem, "Pick one with --price-from, by its provider or its id.");
}
