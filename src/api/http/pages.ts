/** List queries and pagination, as OpenAI's clients use them. */
import { z } from "zod";
import type { Identified } from "../../store/history/items.ts";

export type Query = Readonly<Record<string, string | string[] | undefined>>;

/** The JavaScript SDKs send an array as `name[]`, and other clients as `name`. */
export const withoutBrackets = (query: Query): Query =>
  Object.fromEntries(Object.entries(query).map(([name, value]) => [name.replace(/\[\]$/, ""), value]));

/** In a query string, an array of one item looks like a single value. */
export const queryList = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[] | undefined> =>
  z.preprocess((value) => [value].flat(), z.array(item)).optional();

export const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: z.string().optional(),
});

export const toWireList = <Item extends Identified>(
  items: readonly Item[],
  show: (item: Item) => object,
  has_more: boolean,
): object => ({
  object: "list",
  data: items.map(show),
  first_id: items[0]?.id ?? null,
  last_id: items.at(-1)?.id ?? null,
  has_more,
});
