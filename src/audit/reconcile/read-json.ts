/** JSON as APIs and logs give it: a list, pages of buckets, or a value on each line. */
import { LRUCache } from "lru-cache";
import { isJsonObject } from "../../../harmony/message.ts";
import { errorMessage } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import {
  badFile,
  type ColumnNames,
  type Field,
  mapColumns,
  noteColumns,
  type RawCell,
  type RawFile,
} from "./columns.ts";

/** The fields in which a wrapper object may hold its rows. */
const LISTS: readonly string[] = [
  "data",
  "results",
  "items",
  "rows",
  "records",
  "logs",
  "entries",
  "usage",
  "requests",
];
/** The fields of a time bucket that apply to all its rows. */
const INHERITED: readonly string[] = ["start_time", "end_time", "starting_at", "ending_at", "date"];
/** In an API reply these fields hold text and settings, though table columns with the same names hold counts. */
const NOT_COUNTS: RegExp = /^(?:input|output|reasoning|cached)$/i;
const MAX_DEPTH: number = 6;

type Members = Readonly<Record<string, unknown>>;

/** Tells a row from a wrapper, since a row may also have a list under one of the `LISTS` names. */
const isRow = (value: Members): boolean =>
  Boolean(value.id ?? value.request_id) &&
  (isJsonObject(value.usage) || Object.keys(value).some((name) => /tokens/i.test(name)));

function* findRows(value: unknown, inherited: Members, into: RawFile, depth: number): Generator<unknown> {
  if (depth < MAX_DEPTH && Array.isArray(value)) {
    for (const each of value) yield* findRows(each, inherited, into, depth + 1);
    return;
  }
  const list = isJsonObject(value) && !isRow(value) && LISTS.map((name) => value[name]).find(Array.isArray);
  if (!list) return yield isJsonObject(value) ? { ...inherited, ...value } : value;
  if ("has_more" in value) into.isCutShort = value.has_more === true;
  const times = Object.fromEntries(INHERITED.filter((name) => name in value).map((name) => [name, value[name]]));
  // An empty bucket says that nothing was used then.
  if (list.length === 0 && Object.keys(times).length > 0) yield times;
  yield* findRows(list, { ...inherited, ...times }, into, depth + 1);
}

function flatten(row: Members, prefix: string, names: string[], values: RawCell[], depth: number): void {
  for (const [name, value] of Object.entries(row)) {
    if (isJsonObject(value) && depth < MAX_DEPTH) flatten(value, `${prefix}${name}.`, names, values, depth + 1);
    const isText = typeof value === "string" && !(NOT_COUNTS.test(name) && /\p{L}/u.test(value));
    if (!isText && typeof value !== "number") continue;
    names.push(prefix + name);
    values.push(typeof value === "string" ? value.trim() : value);
  }
}

async function* splitLines(text: AsyncIterable<string>): AsyncGenerator<string[]> {
  let rest = "";
  for await (const chunk of text) {
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield lines;
  }
  yield [rest];
}

export async function readJson(text: AsyncIterable<string>, named: ColumnNames, into: RawFile): Promise<void> {
  // Each row has its own layout, since one log may hold the replies of several APIs.
  const layouts = new LRUCache<string, ReadonlyMap<Field, number>>({ max: 1000 });
  const add = (json: string, line?: number): void => {
    let value: unknown;
    try {
      value = JSON.parse(json);
    } catch (error) {
      const what = line === undefined ? "The file" : `Line ${line}`;
      throw badFile(`${what} is not JSON: ${errorMessage(error)}.`, "Give one JSON value, or one on each line.");
    }
    const rows = [...findRows(value, {}, into, 0)];
    for (const row of rows) {
      const place = line !== undefined && rows.length === 1 ? `line ${line}` : `record ${into.rows.length + 1}`;
      if (!isJsonObject(row)) throw badFile(`There is no object at ${place}.`, "Give each row as an object.");
      const [names, values]: [string[], RawCell[]] = [[], []];
      flatten(row, "", names, values, 0);
      const signature = names.join("\n");
      let layout = layouts.get(signature);
      if (layout === undefined) {
        layout = mapColumns(names, named);
        layouts.set(signature, layout);
        noteColumns(into, layout, names);
      }
      const cells: Partial<Record<Field, RawCell>> = {};
      for (const [field, index] of layout) cells[field] = values[index];
      into.rows.push({ place, cells });
    }
  };

  const whole: string[] = [];
  let isByLine: boolean | undefined;
  let number = 0;
  for await (const lines of splitLines(text)) {
    for (const line of lines) {
      number += 1;
      const isFilled = /\S/.test(line);
      if (isFilled) isByLine ??= parseJson(line) !== undefined;
      if (!isByLine) whole.push(line);
      else if (isFilled) add(line, number);
    }
  }
  if (!isByLine) add(whole.join("\n"));
}
