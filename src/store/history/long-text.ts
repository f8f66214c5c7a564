/** A long text is kept as a list of pieces, so that no one query holds the database for long. Its column points there. */
import type { Compilable } from "kysely";
import { RuntimeError } from "../../errors.ts";
import { type Database, statement } from "../database.ts";

export const PIECE_CHARACTERS: number = 2 ** 19;

/** All stored text is JSON, which never begins with this. The list's head and the text's bytes follow it. */
const POINTER: string = "@";
const HEAD_END: number = 23;

const PIECES: string = `
  with recursive pieces as (
    select 1 as depth, parent, value_hash from links where hash = ?1
    union all select depth + 1, links.parent, links.value_hash from pieces join links on links.hash = pieces.parent
  ) select value_hash from pieces order by depth desc`;

export const toPointer = (head: string, bytes: number): string => `${POINTER}${head}${bytes}`;

/** SQL for the size of a column's text, wherever that is. */
export const textBytesSql = (column: string): string => `case
  when octet_length(${column}) < 64 and ${column} like '${POINTER}%' then cast(substr(${column}, ${HEAD_END + 1}) as bigint)
  else coalesce(octet_length(${column}), 0) end`;

/** No piece ends in half of a surrogate pair, which a database could not hold. */
export function splitText(text: string): string[] {
  const pieces: string[] = [];
  for (let start = 0; start < text.length; ) {
    const end = start + PIECE_CHARACTERS;
    const piece = text.slice(start, (text.codePointAt(end - 1) ?? 0) > 0xffff ? end - 1 : end);
    pieces.push(piece);
    start += piece.length;
  }
  return pieces;
}

export const deletedMeanwhile = (): RuntimeError =>
  new RuntimeError({ code: "conflict", problem: "The stored history was deleted, or expired, as it was read." });

/** `stored` is a column's content: the text, or a pointer to it. */
export async function readText(database: Database, stored: string): Promise<string> {
  if (!stored.startsWith(POINTER)) return stored;
  const pieces = await database.read(
    statement(PIECES, stored.slice(1, HEAD_END)) as Compilable<{ value_hash: string }>,
  );
  if (pieces.length === 0) throw deletedMeanwhile();
  let text = "";
  for (const { value_hash } of pieces) {
    const [piece] = await database.read(
      database.sql.selectFrom("stored_values").select("body").where("hash", "=", value_hash),
    );
    if (piece === undefined) throw deletedMeanwhile();
    text += piece.body;
  }
  return text;
}
