import { stringify } from "csv-stringify/sync";
import { canonicalValue, type Entry, FIELDS } from "../store/entry.ts";
import type { Filter, LedgerReader } from "../store/ledger-reader.ts";
import { escapeCell } from "./spreadsheet.ts";

export async function* asJsonl(ledger: LedgerReader, filter: Filter): AsyncGenerator<string> {
  for await (const lines of ledger.lines(filter)) yield `${lines.join("\n")}\n`;
}

/** No text in an entry is empty, so an empty cell can only be null, or no repairs. */
function toCell(field: keyof Entry, value: Entry[keyof Entry]): string {
  if (value === null || value === undefined) return "";
  if (Array.isArray(value)) return escapeCell(value.join(" "));
  if (typeof value === "object") return canonicalValue(value);
  // A credit begins with a minus sign, and must stay a number.
  const isNumber = typeof value === "number" || (field.endsWith("_pico_usd") && /^-\d+$/.test(value));
  return isNumber ? String(value) : escapeCell(value);
}

export async function* asCsv(ledger: LedgerReader, filter: Filter): AsyncGenerator<string> {
  yield stringify([FIELDS]);
  for await (const page of ledger.entries(filter))
    yield stringify(page.map((entry) => FIELDS.map((field) => toCell(field, entry[field]))));
}
