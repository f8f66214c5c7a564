/** Where the two databases differ in reading the ledger. */
import { type Expression, sql as raw } from "kysely";
import type { Database } from "./database.ts";
import { type Entry, FIELDS, FIELDS_BY_VERSION, fieldsAddedAfter, JSON_FIELDS } from "./entry.ts";

export interface LedgerSql {
  /** The entry as JSON, byte for byte the same in both databases. */
  readonly line: string;
  /** The last entry of each chain, in the order of the chains. */
  readonly heads: string;
  /** The list goes in as one parameter, so that its length has no limit. */
  listOf(values: readonly string[]): Expression<string>;
  /** The value of an entry's tag, or null. */
  tag(name: string): string;
  /** Keeps the planner from using an index for the column, where it needs to be told. */
  unindexed(column: string): string;
}

/** Money leaves the database as text. */
export const selectField = (field: keyof Entry): string =>
  field.endsWith("_pico_usd") ? `cast(${field} as text)` : field;

const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

const isUnset = (field: keyof Entry): string => (field === "chain" ? "chain = 0" : `${field} is null`);

/** A row that has been given a later version's field is output with it, and so fails `verify`. */
function byVersion(jsonObject: (fields: readonly (keyof Entry)[]) => string): string {
  const earlier = ([1, 2] as const).map((version) => {
    const conditions = [`version = ${version}`, ...fieldsAddedAfter(version).map(isUnset)];
    return `when ${conditions.join(" and ")} then ${jsonObject(FIELDS_BY_VERSION[version])}`;
  });
  return `case ${earlier.join(" ")} else ${jsonObject(FIELDS)} end`;
}

/** Invalid JSON is passed on as a string, so that `verify` can name its entry. */
const sqliteValue = (field: keyof Entry): string =>
  JSON_FIELDS.includes(field) ? `json(iif(json_valid(${field}), ${field}, json_quote(${field})))` : selectField(field);

export const LEDGER_SQL: Readonly<Record<Database["kind"], LedgerSql>> = {
  sqlite: {
    line: byVersion((fields) => `json_object(${fields.map((field) => `'${field}', ${sqliteValue(field)}`)})`),
    heads: "select 0 as chain, sequence, hash from ledger order by sequence desc limit 1",
    listOf: (values) => raw`(select value from json_each(${JSON.stringify(values)}))`,
    tag: (name) => `(tags ->> ${literal(`$."${name}"`)})`,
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
    tag: (name) => `((tags ->> ${literal(name)}::text) collate "C")`,
    unindexed: (column) => column,
  },
};
