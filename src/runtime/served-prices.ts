import type { Logger } from "pino";
import type { LoadedSettings } from "../settings/load.ts";
import { findPriceWarning, loadPrices, type PriceBook } from "../usage/prices/price-book.ts";

/** Reads each model's price file, by the name that it is served under. Throws if one is unreadable or ambiguous. */
export async function loadServedPrices(
  models: ReadonlyMap<string, LoadedSettings>,
  log: Logger,
): Promise<(model: string) => PriceBook> {
  const books = new Map<string, PriceBook>();
  for (const [name, settings] of models) {
    const book = await loadPrices(settings);
    const warning = findPriceWarning(book, name, settings.prices);
    if (warning !== undefined) log.warn(warning);
    books.set(name, book);
  }
  return (model) => books.get(model) as PriceBook;
}
