/** Finds a model in a file that lists many providers' models. */
import { errorMessage } from "../../errors.ts";
import { areOtherModels } from "../../model-names.ts";
import { listGenaiPrices } from "./formats/genai-prices.ts";
import { asFields, type PriceListing } from "./formats/listing.ts";
import { listLiteLlm } from "./formats/litellm.ts";
import { listModelsDev } from "./formats/models-dev.ts";
import { listOpenRouter } from "./formats/openrouter.ts";
import { findNearNames } from "./near-names.ts";
import { invalidPrices, type PriceSheet, parseQuote, type Quote } from "./quote.ts";
import { isTimed, resolvePrice } from "./schedule.ts";

const MAX_NAMED: number = 12;

/** Empty if the file is in none of the four formats. */
export const parseListings = (data: unknown, path: string): PriceListing[] =>
  [listLiteLlm, listOpenRouter, listGenaiPrices, listModelsDev]
    .map((list) => list(asFields(data), path))
    .find(({ length }) => length > 0) ?? [];

const bareModelName = (id: string): string => id.slice(id.lastIndexOf("/") + 1).toLowerCase();

const isFrom = ({ id, provider }: PriceListing, from: string | null): boolean =>
  from === null || provider === from || id.startsWith(`${from}/`);

const joinIds = (among: readonly PriceListing[]): string =>
  [...among.slice(0, MAX_NAMED).map(({ id }) => id), ...(among.length > MAX_NAMED ? ["…"] : [])].join(", ");

function readSheet({ id, readQuote }: PriceListing, path: string): PriceSheet {
  let quote: Quote;
  try {
    quote = readQuote();
  } catch (error) {
    const remedy = "Pick another listing with --price-from, or write a price book as in docs/prices.md.";
    throw invalidPrices(`The price of ${id} in ${path} cannot be honoured: ${errorMessage(error)}.`, remedy);
  }
  return parseQuote(quote, `${id} in ${path}`);
}

/** The same for two sheets that bill every round alike. Undefined for one that never has a price. */
function toRatesKey(sheet: PriceSheet): string | undefined {
  if (resolvePrice(sheet, sheet.rules) === undefined) return undefined;
  const lasting = sheet.rules.filter((rule) => !isTimed(rule));
  const rates = [resolvePrice({ source: "", tools: new Map(), rules: [] }, lasting), sheet.rules.filter(isTimed)];
  return JSON.stringify(rates, (_name, value) => (typeof value === "bigint" ? String(value) : value));
}

function selectListings(listings: readonly PriceListing[], model: string, from: string | null): PriceListing[] {
  const named = listings.filter(({ id }) => bareModelName(id) === bareModelName(model));
  const exact = listings.filter(({ id }) => id === (from ?? model));
  const [picked] = exact;
  if (picked === undefined) return named.filter((listing) => isFrom(listing, from));
  // The id that was picked for one model must not price another that the same provider lists.
  const provider = String(picked.provider ?? picked.id.replace(/\/.*/, ""));
  const siblings = areOtherModels(model, picked.id) ? named.filter((listing) => isFrom(listing, provider)) : [];
  return siblings.length > 0 ? siblings : exact;
}

/** `from` is a provider, or the id of one listing. Throws if the matching listings have different prices. */
export function findSheet(
  listings: readonly PriceListing[],
  model: string,
  from: string | null,
  path: string,
): PriceSheet | undefined {
  const fitting = selectListings(listings, model, from);
  if (fitting.length === 0 && from !== null && !listings.some((listing) => isFrom(listing, from))) {
    const known = listings.flatMap(({ id, provider }) => (typeof provider === "string" ? [provider, id] : id));
    const near = findNearNames(from, known);
    const named = selectListings(listings, model, null);
    const remedy = [
      near.length > 0 ? `Did you mean ${near.join(", ")}?` : "Check --price-from.",
      named.length > 0 ? `For ${model} it has ${joinIds(named)}.` : "",
    ];
    throw invalidPrices(`${path} has no provider or model ${JSON.stringify(from)}.`, remedy.join(" ").trim());
  }
  const sheets = fitting.map((listing) => readSheet(listing, path));
  const keys = sheets.map(toRatesKey);
  const count = new Set(keys.filter((key) => key !== undefined)).size;
  if (count <= 1) return sheets[keys.findIndex((key) => key !== undefined)];
  const problem = `${path} has ${count} different prices for ${model}: ${joinIds(fitting)}.`;
  throw invalidPrices(problem, "Pick one with --price-from, by its provider or its id.");
}

export function suggestListings(
  listings: readonly PriceListing[],
  model: string,
  from: string | null,
): string | undefined {
  const unpriced = selectListings(listings, model, from);
  if (unpriced.length > 0) return `It lists ${joinIds(unpriced)} without both an input and an output rate.`;
  const ids = (among: readonly PriceListing[]): string[] => among.map(({ id }) => id);
  const ofProvider = findNearNames(model, ids(listings.filter((listing) => isFrom(listing, from))));
  const near = ofProvider.length > 0 ? ofProvider : findNearNames(model, ids(listings));
  return near.length > 0 ? `Did you mean ${near.join(", ")}? Give that id with --price-from.` : undefined;
}
