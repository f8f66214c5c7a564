import { extname } from "node:path";
import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import { errorMessage } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import { parseJson } from "../../parse-json.ts";
import { readText } from "../../text-file.ts";
import type { Price } from "../cost.ts";
import { findPrice, parseListings } from "./catalogues.ts";
import { readOwnBook } from "./own-book.ts";
import { invalidPrices } from "./quote.ts";

/** A model's price for a round that started at `time`. Throws if the file's prices are ambiguous. */
export type PriceBook = (model: string, time: string) => Price | undefined;

export interface PriceSettings {
  /** A file in any of the four formats. Null selects the built-in prices. */
  readonly prices: string | null;
  readonly priceFrom: string | null;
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

export async function loadPrices({ prices, priceFrom }: PriceSettings): Promise<PriceBook> {
  const path = prices ?? packagePath("config/prices.yaml");
  const data = await readPriceFile(path);
  const listings = parseListings(data, path);
  if (listings.length > 0) {
    const found = new Map<string, Price | undefined>();
    return (model) => {
      if (!found.has(model)) found.set(model, findPrice(listings, model, priceFrom, path));
      return found.get(model);
    };
  }
  if (typeof data !== "object" || data === null || !("prices" in data))
    throw invalidPrices(`${path} has no prices in this runtime's format, LiteLLM's, OpenRouter's or models.dev's.`);
  if (priceFrom !== null)
    throw invalidPrices(`${path} lists no providers for --price-from to pick.`, "Give a catalogue with --prices.");
  const book = readOwnBook(data, path);
  return (model, time) => book.get(model.toLowerCase())?.find(({ effective }) => effective <= time);
}
