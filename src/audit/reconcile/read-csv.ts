/** A table as a spreadsheet saves it: any of the usual separators, with titles above it and totals in it. */
import { pipeline } from "node:stream";
import { type Options, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { unescapeCell } from "../spreadsheet.ts";
import { badFile, type ColumnNames, type Field, isFigure, mapColumns, noteColumns, type RawFile } from "./columns.ts";

const DELIMITERS: readonly string[] = [",", ";", "\t", "|"];
const MAX_TITLE_ROWS: number = 50;
const LENIENT: Options = { relax_column_count: true, relax_quotes: true, record_delimiter: ["\r\n", "\n", "\r"] };
const TOTAL: RegExp = /^(?:grand |sub[- ]?)?(?:totals?|sum|summe|gesamt\w*|totale|totaal)\b(?![-_/])| total:?$/i;

interface Header {
  readonly delimiter: string;
  /** How many rows come before it. */
  readonly index: number;
  readonly names: readonly string[];
  readonly layout: ReadonlyMap<Field, number>;
}

const tidy = (cell: string): string => unescapeCell(cell.trim());

/** The header is the row, under any of the separators, in which most names are known. */
function findHeader(start: string, named: ColumnNames): Header {
  const rows = DELIMITERS.flatMap((delimiter) =>
    parseAll(start, { ...LENIENT, delimiter, to: MAX_TITLE_ROWS, skip_records_with_error: true }).map(
      (cells, index) => ({ delimiter, index, names: cells.map(tidy), layout: mapColumns(cells.map(tidy), named) }),
    ),
  );
  const [header] = rows.sort((a, b) => b.layout.size - a.layout.size || b.names.length - a.names.length);
  const hasFigures = [...(header?.layout.keys() ?? [])].some(isFigure);
  if (!hasFigures && /^\s*\{\s*"/m.test(start))
    throw badFile("The file looks like JSON with other text before it.", "Remove that text.");
  if (header === undefined || !hasFigures)
    throw badFile(
      `No column of tokens or cost is known among ${JSON.stringify(header?.names ?? []).slice(0, 400)}.`,
      'Name the columns, as in --columns "time=Datum,input=Eingabe,output=Ausgabe".',
    );
  const twice = [...header.layout.values()]
    .map((index) => header.names[index] ?? "")
    .find((name) => header.names.indexOf(name) !== header.names.lastIndexOf(name));
  if (twice !== undefined) throw badFile(`Two columns are called ${JSON.stringify(twice)}.`, "Rename one of them.");
  return header;
}

export async function readCsv(
  start: string,
  text: AsyncIterable<string>,
  named: ColumnNames,
  into: RawFile,
): Promise<void> {
  const { delimiter, index, names, layout } = findHeader(start, named);
  noteColumns(into, layout, names);
  const labels = (["id", "time", "model"] as const).flatMap((field) => layout.get(field) ?? []);
  const figures = [...layout].filter(([field]) => isFigure(field)).map(([, column]) => column);
  let [line, rows] = [1, 0];
  // The callback can ignore errors: they destroy the parser, so this loop throws them.
  const records = pipeline(text, parse({ ...LENIENT, delimiter }), () => undefined);
  for await (const record of records as AsyncIterable<string[]>) {
    const place = `line ${line}`;
    line += record.reduce((lines, cell) => lines + (cell.includes("\n") ? cell.split("\n").length - 1 : 0), 1);
    if (rows++ <= index) continue;
    const row = record.map(tidy);
    const filled = row.filter(Boolean);
    if (filled.length === 0 || figures.every((column) => row[column] === names[column])) continue;
    const own = labels.map((column) => row[column] ?? "").filter(Boolean);
    const isRemark = !figures.some((column) => /^[^\p{L}]*\d/u.test(row[column] ?? "")) && filled.length === 1;
    const isUnits = rows === index + 2 && !filled.some((cell) => /\d/.test(cell));
    if (isRemark || isUnits || (own.length > 0 ? own : filled).some((cell) => TOTAL.test(cell))) {
      into.skipped.push(place);
      continue;
    }
    if (row.slice(names.length).some(Boolean))
      throw badFile(
        `There are ${row.length} cells on ${place}, and ${names.length} in the header.`,
        `Put quotes around any value that holds a ${JSON.stringify(delimiter)}.`,
      );
    const cells: Partial<Record<Field, string>> = {};
    for (const [field, column] of layout) cells[field] = row[column] ?? "";
    into.rows.push({ place, cells });
  }
}
