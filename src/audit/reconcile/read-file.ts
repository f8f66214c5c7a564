import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { badFile, type ColumnNames, type Field, isFigure, type RawFile, type RawRow } from "./columns.ts";
import { readCsv } from "./read-csv.ts";
import { readJson } from "./read-json.ts";

/** Enough to hold any titles and the header. */
const START_CHARACTERS: number = 2 ** 15;
/** Far longer than any number or time. The patterns that parse those are quadratic in a cell's length. */
const MAX_CELL_CHARACTERS: number = 1000;
const JSON_START: RegExp = /^\s*(?:\{\s*["}]|\[\s*[[\]{])/;

/** The content decides between JSON and CSV, and the file is read once, so it may be a pipe. */
export async function readSource(path: string, named: ColumnNames): Promise<RawFile> {
  const source: RawFile = { rows: [], columns: new Map(), skipped: [], isCutShort: false };
  try {
    const text = Readable.toWeb(createReadStream(path)).pipeThrough(new TextDecoderStream("utf-8", { fatal: true }));
    let start = "";
    for await (const chunk of text.values({ preventCancel: true })) {
      start += chunk;
      if (start.length >= START_CHARACTERS) break;
    }
    if (!/\S/.test(start)) throw badFile(`${path} is empty.`, "Export it again.");
    const all = (async function* (): AsyncGenerator<string> {
      yield start;
      yield* text;
    })();
    await (JSON_START.test(start) ? readJson(all, named, source) : readCsv(start, all, named, source));
  } catch (error) {
    if (error instanceof RuntimeError || (error instanceof Error && "syscall" in error)) throw error;
    throw badFile(
      `Cannot read ${path}: ${errorMessage(error)}.`,
      'Save it as "CSV UTF-8", or as JSON with a row on each line.',
    );
  }
  for (const [field, name] of Object.entries(named) as [Field, string][])
    if (name !== "" && !source.columns.has(field))
      throw badFile(`${path} has no column ${JSON.stringify(name)}.`, `Check ${field} in --columns.`);
  if (source.rows.length > 0 && ![...source.columns.keys()].some(isFigure))
    throw badFile(
      `No field of tokens or cost is known in ${path}.`,
      'Name the fields, as in --columns "input=stats.in,output=stats.out".',
    );
  for (const row of source.rows) checkLengths(row);
  return source;
}

function checkLengths({ place, cells }: RawRow): void {
  for (const [field, cell] of Object.entries(cells))
    if (typeof cell === "string" && cell.length > MAX_CELL_CHARACTERS && field !== "id" && field !== "model")
      throw badFile(
        `The ${field} on ${place} has ${cell.length} characters, which is too many for a number or a time.`,
        `Look for a quote that is not closed, or name another column with --columns ${field}=NAME.`,
      );
}
