/** An export's text as pages of lines or of cells, with no more than a page held at a time. */
import { CsvError, type Options, parse } from "csv-parse/sync";

/** An entry takes about a thousand. */
const MAX_ROW_CHARACTERS: number = 2 ** 20;
const LINE_END: RegExp = /[\r\n]/g;
const LINE_END_OR_QUOTED: RegExp = /[\r\n]|"[^"]*"?/g;
const ROW: RegExp = /(?:[^"\r\n]|"[^"]*"?)*(?:\r\n?|\n|$)/g;
const CSV: Options = { record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true };

/** The same text, cut only at the line ends that `marks` finds by themselves. */
async function* wholeRows(text: AsyncIterable<string>, marks: RegExp): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of text) {
    rest += chunk;
    const end = ([...rest.matchAll(marks)].findLast(([mark]) => !mark.startsWith('"'))?.index ?? -1) + 1;
    yield rest.slice(0, end);
    rest = rest.slice(end);
    if (rest.length > MAX_ROW_CHARACTERS)
      throw new Error(`${lineNamed(rest)} is far too long for an entry, or has a quote that is not closed`);
  }
  yield rest;
}

export const lineNamed = (line: string): string => `the line that begins ${line.slice(0, 40).replace(/[^ -~]/g, "?")}`;

const isFilled = (text: string): boolean => /\S/.test(text);

export async function* jsonlRows(text: AsyncIterable<string>): AsyncGenerator<string[]> {
  for await (const rows of wholeRows(text, LINE_END)) yield rows.split(LINE_END).filter(isFilled);
}

export async function* csvRows(text: AsyncIterable<string>): AsyncGenerator<string[][]> {
  for await (const rows of wholeRows(text, LINE_END_OR_QUOTED)) {
    // The parser takes as long as all the checks together. Few exports have a quote, and text with none has one reading.
    const page = rows.includes('"') ? quotedRows(rows) : rows.split(LINE_END).map((line) => line.split(","));
    yield page.filter((cells) => cells.some(isFilled));
  }
}

function quotedRows(rows: string): string[][] {
  try {
    return parse(rows, CSV);
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // The parser's own message counts lines from the start of the page.
    const row = rows.match(ROW)?.[Number(error.records)] ?? "";
    throw new Error(`${lineNamed(row)} has a quote that is out of place, or is not closed`);
  }
}
