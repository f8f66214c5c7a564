import { extname } from "node:path";
import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import { errorMessage } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import { parseJson } from "../../parse-json.ts";
import { readText } from "../../text-file.ts";
import type { CallRates, Price } from "../cost.ts";
import { findSheet, parseListings, suggestListings } from "./catalogues.ts";
import { findNearNames } from "./near-names.ts";
import { readOwnBook } from "./own-book.ts";
import { invalidPrices, parseCallRate } from "./quote.ts";
import { priceByTime } from "./schedule.ts";

export interface PriceBook {
  /** A model's price for a round that started at `time`. Throws if that is ambiguous, or cannot be honoured. */
  (model: string, time: string): Price | undefined;
  /** For a model without a price, a sentence with the names in the file that are close to its own, if any are. */
  readonly suggest?: (model: string) => string | undefined;
  /** The rates that the settings give. They hold with any price, and with a provider's cost. */
  readonly callRates?: CallRates;
  /** The calls that go to a service which charges for them, each with that service's name. */
  readonly paidCalls?: ReadonlyMap<string, string>;
}

const SEARCH_CALL: string = "browser.search";
const PAID_SEARCHES: readonly unknown[] = ["brave", "exa", "tavily"];

export interface PriceSettings {
  /** A file in any of the five formats. Null selects the built-in prices. */
  readonly prices: string | null;
  readonly priceFrom: string | null;
  readonly engine?: string;
  readonly browser?: { readonly search: string | null; readonly usdPerSearch: number | null };
}

async function readPriceFile(path: string): Promise<unknown> {
  const kind = extname(path).slice(1).toUpperCase();
  try {
    const text = await readText(path);
    if (kind === "TOML") return parseToml(text);
    return kind === "JSON" ? JSON.parse(text) : (parseJson(text) ?? parseYaml(text, { logLevel: "error" }));
  } catch (error) {
    const reason = errorMessage(error).replace(/(column \d+):.*/s, "$1");
    throw invalidPrices(`Cannot read ${path} as UTF-8 ${["JSON", "TOML"].includes(kind) ? kind : "YAML"}: ${reason}.`);
  }
}

async function readBook(path: string, priceFrom: string | null, callRates: CallRates): Promise<PriceBook> {
  const data = await readPriceFile(path);
  const listings = parseListings(data, path);
  if (listings.length > 0) {
    const found = new Map<string, (time: string) => Price | undefined>();
    const book: PriceBook = (model, time) => {
      if (!found.has(model)) {
        const sheet = findSheet(listings, model, priceFrom, path);
        found.set(model, sheet ? priceByTime({ ...sheet, tools: callRates }) : () => undefined);
      }
      return found.get(model)?.(time);
    };
    return Object.assign(book, { suggest: (model: string) => suggestListings(listings, model, priceFrom) });
  }
  if (typeof data !== "object" || data === null || !("prices" in data))
    throw invalidPrices(
      `${path} has no prices in this runtime's format, LiteLLM's, OpenRouter's, models.dev's or genai-prices'.`,
    );
  if (priceFrom !== null)
    throw invalidPrices(`${path} lists no providers for --price-from to pick.`, "Give a catalogue with --prices.");
  const models = readOwnBook(data, path, callRates);
  const book: PriceBook = (model, time) => models.get(model.toLowerCase())?.find(({ effective }) => effective <= time);
  function suggest(model: string): string | undefined {
    const earliest = models.get(model.toLowerCase())?.at(-1);
    if (earliest !== undefined) return `Its first price holds from ${earliest.effective}.`;
    const near = findNearNames(model, [...models.keys()]);
    return near.length > 0 ? `It has ${near.join(", ")}. A price's model must be the served name.` : undefined;
  }
  return Object.assign(book, { suggest });
}

export async function loadPrices({ prices, priceFrom, engine, browser }: PriceSettings): Promise<PriceBook> {
  const { search, usdPerSearch } = browser ?? { search: null, usdPerSearch: null };
  const callRates = new Map<string, bigint>();
  if (usdPerSearch !== null) callRates.set(SEARCH_CALL, parseCallRate(SEARCH_CALL, usdPerSearch, "the settings"));
  const paidCalls = new Map(PAID_SEARCHES.includes(search) ? [[SEARCH_CALL, String(search)]] : []);
  // The built-in book says nothing of what somebody else's service costs.
  const hasBook = engine !== "chat" || prices !== null || priceFrom !== null;
  const path = prices ?? packagePath("config/prices.yaml");
  const book: PriceBook = hasBook ? await readBook(path, priceFrom, callRates) : () => undefined;
  return Object.assign(book, { callRates, paidCalls });
}

/** What an operator should know of the model's price in the file that they gave. */
export function findPriceWarning(book: PriceBook, model: string, path: string | null): string | undefined {
  const price = book(model, new Date().toISOString());
  if (path === null) return undefined;
  if (price === undefined) return `${path} has no price for ${model} today. ${book.suggest?.(model) ?? ""}`.trim();
  if (!price.surcharges?.length) return undefined;
  return `${path} has ${price.surcharges.join(" and ")} for ${model}, which is not applied. If you are served in that region, write its rates in a price book.`;
}
