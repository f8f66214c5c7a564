import { stringify } from "csv-stringify/sync";
import { type Entry, FIELDS } from "../store/entry.ts";
import type { Filter, LedgerReader } from "../store/ledger-reader.ts";
import { escapeCell } from "./spreadsheet.ts";

export async function* asJsonl(ledger: LedgerReader, filter: Filter): AsyncGenerator<string> {
  for await (const lines of ledger.lines(filter)) yield `${lines.join("\n")}\n`;
}

/** No text in an entry is empty, so an empty cell can only be null, or no repairs. */
const toCell = (value: Entry[keyof Entry]): string =>
  typeof value === "number" ? String(value) : escapeCell(Array.isArray(value) ? value.join(" ") : (value ?? ""));

export async function* asCsv(ledger: LedgerReader, filter: Filter): AsyncGenerator<string> {
  yield stringify([FIELDS]);
  for await (const page of ledger.entries(filter))
    yield stringify(page.map((entry) => FIELDS.map((field) => toCell(entry[field]))));
}
