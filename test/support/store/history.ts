import { statement } from "../../../src/store/database.ts";

export const FREE = () => {};

export const countRows = async (database, table) =>
  (await database.read(statement(`select count(*) as count from ${table}`)))[0].count;

/** What is left of anyone's history, by table. */
export async function leftOver(database) {
  const tables = ["stored_values", "links", "lists", "conversation_items", "holds", "released"];
  const counts = await Promise.all(tables.map(async (table) => [table, await countRows(database, table)]));
  return Object.fromEntries(counts.filter(([, count]) => count > 0));
}
