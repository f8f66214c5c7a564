import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { parse } from "csv-parse";
import { z } from "zod";
import { errorMessage, RuntimeError } from "../errors.ts";
import { parseJson } from "../parse-json.ts";
import { FIELDS_BY_VERSION, fieldsAddedAfter, NUMERIC_FIELDS } from "../store/entry.ts";
import { unescapeCell } from "./spreadsheet.ts";

const PAGE_ROWS: number = 250;
/** An entry has about a thousand characters. */
const MAX_ROW_CHARACTERS: number = 2 ** 20;
const ABSENT_FIELDS: ReadonlyMap<unknown, readonly string[]> = new Map(
  ([1, 2] as const).map((version) => [version, fieldsAddedAfter(version)]),
);
const SUMMARY_LINE = z.strictObject({ statement: z.string() });
const NUMERIC: ReadonlySet<string> = new Set(NUMERIC_FIELDS);

async function* readChunks(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
  yield decoder.decode();
}

/** With a duplicate name, `verify` would read the last value, and a spreadsheet or another parser the first. */
function refuseRepeats(names: readonly string[], where: string): void {
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice !== undefined) throw new Error(`${where} has ${JSON.stringify(twice)} twice`);
}

/** The member names in a line of JSON. A tag's is marked, since it may be the same as a field's. */
function listNames(line: string): string[] {
  const names: string[] = [];
  let depth = 0;
  for (const [token, name, colon] of line.matchAll(/("(?:[^"\\]|\\.)*")\s*(:)?|[{}]/gs)) {
    if (name === undefined) depth += token === "{" ? 1 : -1;
    else if (colon) names.push((depth > 1 ? "tags." : "") + JSON.parse(name));
  }
  return names;
}

function parseLine(line: string): unknown {
  const value = parseJson(line);
  if (value === undefined) return line;
  // Every name ends in `":`, so counting those is a quick way to rule out duplicates.
  if (typeof value === "object" && (line.match(/"\s*:/g)?.length ?? 0) > Object.keys(value ?? {}).length) {
    const names = listNames(line);
    refuseRepeats(names, `the line that begins ${line.slice(0, 40).replace(/[^ -~]/g, "?")}`);
  }
  return value ?? line;
}

/** A line that is not JSON is passed on as text, so that it is reported like any other bad entry. */
async function* jsonlPages(text: AsyncIterable<string>): AsyncGenerator<unknown[]> {
  const parsed = (lines: string[]): unknown[] => lines.filter((line) => /\S/.test(line)).map(parseLine);
  let rest = "";
  for await (const chunk of text) {
    const lines = (rest + chunk).split(/[\r\n]/);
    rest = lines.pop() ?? "";
    yield parsed(lines);
    if (rest.length > MAX_ROW_CHARACTERS) throw new Error("a line is far too long for an entry");
  }
  yield parsed([rest]);
}

function cellReader(name: string): (cell: string) => unknown {
  if (name === "tags") return (cell) => (cell === "" ? null : parseLine(cell));
  if (name === "repairs") return (cell) => (cell === "" ? [] : unescapeCell(cell).split(" "));
  // An apostrophe would keep an amount out of a spreadsheet's sum, so it is not stripped, and fails verification.
  if (name.endsWith("_pico_usd")) return (cell) => cell || null;
  if (NUMERIC.has(name)) return (cell) => (cell === "" ? null : /^\d+$/.test(cell) ? Number(cell) : unescapeCell(cell));
  return (cell) => (cell === "" ? null : unescapeCell(cell));
}

/** A truncated row gives an entry too, which is then reported like any other bad one. */
function rowReader(names: readonly string[]): (cells: readonly string[]) => unknown {
  const lacking = FIELDS_BY_VERSION[1].find((field) => !names.includes(field));
  if (lacking !== undefined) throw new Error(`its first row has no column "${lacking}" between commas`);
  refuseRepeats(names, "its first row");
  // Copies of one object share its V8 hidden class, which makes the checks several times faster.
  const blank = JSON.parse(JSON.stringify(Object.fromEntries(names.map((name) => [name, null]))));
  const columns = names.map((name, index) => ({ name, index, read: cellReader(name) }));
  return (cells) => {
    const entry = { ...blank };
    for (const { name, index, read } of columns) entry[name] = read(cells[index] ?? "");
    // Under the same columns as later entries, an earlier one has empty cells for the fields that it lacks.
    for (const field of ABSENT_FIELDS.get(entry.version) ?? []) if (entry[field] === null) delete entry[field];
    return entry;
  };
}

async function* csvPages(text: AsyncIterable<string>): AsyncGenerator<unknown[]> {
  const parser = parse({
    skip_records_with_empty_values: true,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count_less: true,
    max_record_size: MAX_ROW_CHARACTERS,
  });
  let parseRow: ReturnType<typeof rowReader> | undefined;
  const page: unknown[] = [];
  // The callback can ignore errors: they destroy the parser, so this loop throws them.
  for await (const cells of pipeline(text, parser, () => undefined) as AsyncIterable<string[]>) {
    if (parseRow === undefined) parseRow = rowReader(cells);
    else if (page.push(parseRow(cells)) === PAGE_ROWS) yield page.splice(0);
  }
  yield page;
}

/**
 * The entries of an export or a statement, not yet checked. A name that ends in `.csv` is read as CSV, and any other
 * as JSONL.
 */
export async function* readExport(path: string, onSummary?: (signed: string) => void): AsyncGenerator<unknown[]> {
  const isCsv = /\.csv$/i.test(path);
  try {
    let isEmpty = true;
    for await (const page of (isCsv ? csvPages : jsonlPages)(readChunks(path))) {
      const summary = isEmpty ? SUMMARY_LINE.safeParse(page[0]).data : undefined;
      isEmpty &&= page.length === 0;
      if (summary !== undefined) onSummary?.(summary.statement);
      if (page.length > 0) yield summary === undefined ? page : page.slice(1);
    }
    // A failed export leaves an empty file, which must not pass verification.
    if (isEmpty) throw new Error("it has no entries");
  } catch (error) {
    throw new RuntimeError({
      code: "invalid_export",
      problem: `Cannot read ${path} as UTF-8 ${isCsv ? "CSV" : "JSONL"}: ${errorMessage(error)}.`,
      remedy:
        "Give the file as `runtime audit export` or `statement` wrote it, or a database's folder with --data-dir.",
    });
  }
}

export interface StatementFile {
  readonly signedSummary: string;
  readonly pages: AsyncIterable<readonly unknown[]>;
}

export async function readStatement(path: string): Promise<StatementFile> {
  const summaries: string[] = [];
  const rest = readExport(path, (signed) => summaries.push(signed));
  const first = await rest.next();
  const [signedSummary] = summaries;
  if (signedSummary === undefined || first.done) {
    await rest.return(undefined);
    const problem = `${path} does not begin with a statement's signed summary.`;
    const remedy = "Give the .jsonl file that `runtime audit statement` wrote.";
    throw new RuntimeError({ code: "invalid_export", problem, remedy });
  }
  async function* pages(): AsyncGenerator<unknown[]> {
    yield first.value;
    yield* rest;
  }
  return { signedSummary, pages: pages() };
}
