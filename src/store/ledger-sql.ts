/** Where the two databases differ in reading the ledger. */
import { type Expression, sql as raw } from "kysely";
import type { Database } from "./database.ts";
import { type Entry, FIELDS, VERSION_1_FIELDS } from "./entry.ts";

export interface LedgerSql {
  /** The entry as JSON, byte for byte the same in both databases. */
  readonly line: string;
  /** The last entry of each chain, in the order of the chains. */
  readonly heads: string;
  /** The list goes in as one parameter, so that its length has no limit. */
  listOf(values: readonly string[]): Expression<string>;
  /** Keeps the planner from using an index for the column, where it needs to be told. */
  unindexed(column: string): string;
}

/** Money leaves the database as text. */
export const selectField = (field: keyof Entry): string =>
  field.endsWith("_pico_usd") ? `cast(${field} as text)` : field;

/** A version 1 row that has been given a later version's field is output with it, and so fails `verify`. */
const byVersion = (jsonObject: (fields: readonly (keyof Entry)[]) => string): string => `case
  when version = 1 and chain = 0 and own_input_tokens is null and own_output_tokens is null
  then ${jsonObject(VERSION_1_FIELDS)} else ${jsonObject(FIELDS)} end`;

/** Invalid JSON is passed on as a string, so that `verify` can name its entry. */
const REPAIRS: string = "json(iif(json_valid(repairs), repairs, json_quote(repairs)))";

export const LEDGER_SQL: Readonly<Record<Database["kind"], LedgerSql>> = {
  sqlite: {
    line: byVersion(
      (fields) =>
        `json_object(${fields.map((field) => `'${field}', ${field === "repairs" ? REPAIRS : selectField(field)}`)})`,
    ),
    heads: "select 0 as chain, sequence, hash from ledger order by sequence desc limit 1",
    listOf: (values) => raw`(select value from json_each(${JSON.stringify(values)}))`,
    unindexed: (column) => `+${column}`,
  },
  postgres: {
    line: byVersion(
      (fields) =>
        `(select row_to_json(it)::text from (select ${fields.map((field) => `${selectField(field)} as ${field}`)}) it)`,
    ),
    heads: `with recursive heads as (
      (select chain, sequence, hash from ledger order by chain desc, sequence desc limit 1)
      union all select lower.* from heads, lateral (
        select chain, sequence, hash from ledger where chain < heads.chain order by chain desc, sequence desc limit 1
      ) lower
    ) select * from heads order by chain`,
    listOf: (values) => raw`(select unnest(${values.map((value) => value.replaceAll("\0", "\ufffd"))}::text[]))`,
    unindexed: (column) => column,
  },
};
