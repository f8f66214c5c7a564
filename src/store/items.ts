import type { Compilable } from "kysely";
import type { Database } from "./database.ts";

/** The store keeps an item as it is given, and knows only its id. */
export interface Identified {
  readonly id: string;
}

export type Holder = { readonly owner: string } & (
  | { readonly response_id: string }
  | { readonly conversation_id: string }
);

/** Well within SQLite's limit on the parameters of one statement. */
const ROWS_PER_INSERT: number = 1000;

export function insertItems(
  { sql }: Database,
  holder: Holder,
  items: readonly Identified[],
  is_output: 0 | 1,
): Compilable[] {
  const rows = items.map((item) => ({ ...holder, id: item.id, is_output, body: JSON.stringify(item) }));
  return Array.from({ length: Math.ceil(rows.length / ROWS_PER_INSERT) }, (_, index) =>
    sql.insertInto("items").values(rows.slice(index * ROWS_PER_INSERT, (index + 1) * ROWS_PER_INSERT)),
  );
}

export const parseItems = <Item>(rows: readonly { readonly body: string }[]): Item[] =>
  rows.map(({ body }) => JSON.parse(body));
