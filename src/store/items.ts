import type { Compilable } from "kysely";
import { statement } from "./database.ts";

/** The store keeps an item as it is given, and knows only its id. */
export interface Identified {
  readonly id: string;
}

export type ItemParent = { readonly owner: string } & (
  | { readonly response_id: string }
  | { readonly conversation_id: string }
);

/** Well within either database's limit on the parameters of one statement. */
const ROWS_PER_INSERT: number = 1000;

/** Raw SQL, since the query builder would block the event loop on a long history. */
export function insertItems(holder: ItemParent, items: readonly Identified[], isOutput: 0 | 1): Compilable[] {
  const [column, holderId] =
    "response_id" in holder ? ["response_id", holder.response_id] : ["conversation_id", holder.conversation_id];
  return Array.from({ length: Math.ceil(items.length / ROWS_PER_INSERT) }, (_, index) => {
    const batch = items.slice(index * ROWS_PER_INSERT, (index + 1) * ROWS_PER_INSERT);
    const rows = batch.map((_, row) => `(?1, ?2, ?3, ?${4 + 2 * row}, ?${5 + 2 * row})`).join();
    return statement(
      `insert into items (owner, ${column}, is_output, id, body) values ${rows}`,
      ...[holder.owner, holderId, isOutput],
      ...batch.flatMap((item) => [item.id, JSON.stringify(item)]),
    );
  });
}

export const parseItems = <Item>(rows: readonly { readonly body: string }[]): Item[] =>
  rows.map(({ body }) => JSON.parse(body));
