import { createReadStream } from "node:fs";
import { messageOf, RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { ADDED_FIELDS, NUMERIC_FIELDS, VERSION_1_FIELDS } from "../../store/entry.ts";
import { csvRows, jsonlRows, lineNamed } from "./export-rows.ts";
import { unmarked } from "./spreadsheet.ts";

const NUMERIC: ReadonlySet<string> = new Set(NUMERIC_FIELDS);

async function* textOf(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
  yield decoder.decode();
}

/** The check would take the last of two values, and a spreadsheet or another parser the first. */
function refuseRepeats(names: readonly string[], where: string): void {
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice !== undefined) throw new Error(`${where} has ${JSON.stringify(twice)} twice`);
}

function valueIn(line: string): unknown {
  const value = parseJson(line);
  if (value === undefined) return line;
  // Every name ends so, and most lines need no closer look.
  if (typeof value === "object" && (line.match(/"\s*:/g)?.length ?? 0) > Object.keys(value ?? {}).length) {
    const texts = [...line.matchAll(/("(?:[^"\\]|\\.)*")\s*(:)?/gs)];
    const names = texts.filter(([, , colon]) => colon).map(([, name]): string => JSON.parse(name as string));
    refuseRepeats(names, lineNamed(line));
  }
  return value ?? line;
}

/** A line that is not JSON is passed on as text, so that it is named like any other bad entry. */
async function* jsonlPages(text: AsyncIterable<string>): AsyncGenerator<unknown[]> {
  for await (const lines of jsonlRows(text)) yield lines.map(valueIn);
}

function cellReader(name: string): (cell: string) => unknown {
  if (name === "repairs") return (cell) => (cell === "" ? [] : unmarked(cell).split(" "));
  // A mark before an amount would keep it out of a spreadsheet's sum, so it is left there, and fails.
  if (name.endsWith("_pico_usd")) return (cell) => cell || null;
  if (NUMERIC.has(name)) return (cell) => (cell === "" ? null : /^\d+$/.test(cell) ? Number(cell) : unmarked(cell));
  // These outlive their page, and V8 keeps all of a text for as long as any slice of it.
  if (name === "run_id" || name === "key")
    return (cell) => (cell === "" ? null : Buffer.from(unmarked(cell)).toString());
  return (cell) => (cell === "" ? null : unmarked(cell));
}

/** A row that is cut short gives an entry too, which is then named like any other bad one. */
function rowReader(names: readonly string[]): (cells: readonly string[]) => unknown {
  const lacking = VERSION_1_FIELDS.find((field) => !names.includes(field));
  if (lacking !== undefined) throw new Error(`its first row has no column "${lacking}" between commas`);
  refuseRepeats(names, "its first row");
  // A copy of one object keeps its shape, which makes the checks several times quicker than a new one would.
  const blank = JSON.parse(JSON.stringify(Object.fromEntries(names.map((name) => [name, null]))));
  const columns = names.map((name, index) => ({ name, index, read: cellReader(name) }));
  return (cells) => {
    if (cells.length > names.length)
      throw new Error(`${lineNamed(cells.join())} has ${cells.length} cells, and the first has ${names.length}`);
    const entry = { ...blank };
    for (const { name, index, read } of columns) entry[name] = read(cells[index] ?? "");
    // Under the same columns as later entries, one of version 1 has empty cells for the fields that it lacks.
    if (entry.version === 1) for (const field of ADDED_FIELDS) if (entry[field] === null) delete entry[field];
    return entry;
  };
}

async function* csvPages(text: AsyncIterable<string>): AsyncGenerator<unknown[]> {
  let entryOf: ReturnType<typeof rowReader> | undefined;
  for await (const rows of csvRows(text)) {
    if (rows.length === 0) continue;
    entryOf ??= rowReader(rows.shift() as string[]);
    yield rows.map(entryOf);
  }
}

/** The entries of an export, not yet checked. A name that ends in `.csv` is read as CSV, and any other as JSONL. */
export async function* readExport(path: string): AsyncGenerator<unknown[]> {
  const isCsv = /\.csv$/i.test(path);
  try {
    let isEmpty = true;
    for await (const page of (isCsv ? csvPages : jsonlPages)(textOf(path))) {
      isEmpty &&= page.length === 0;
      yield page;
    }
    // An export that failed leaves such a file, and that must not pass.
    if (isEmpty) throw new Error("it has no entries");
  } catch (error) {
    throw new RuntimeError({
      code: "invalid_export",
      problem: `Cannot read ${path} as UTF-8 ${isCsv ? "CSV" : "JSONL"}: ${messageOf(error)}.`,
      remedy: "Give the file as `runtime audit export` wrote it, or a database's folder with --data-dir.",
    });
  }
}
