/** Stored items, as the routes that list them show them. */
import { z } from "zod";
import type { Backend } from "../backend.ts";
import { validate } from "../fields.ts";
import { notFound } from "../http-errors.ts";
import { type StoredItem, textOf } from "./input.ts";
import { outputText } from "./items.ts";
import { ENCRYPTED_CONTENT, shownReasoning, viewOf } from "./reasoning-view.ts";
import type { ItemStatus } from "./wire.ts";

type Query = Readonly<Record<string, string | string[] | undefined>>;

const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: z.string().optional(),
});

export const wantsSealed = (query: Query): boolean =>
  [query.include, query["include[]"]].flat().includes(ENCRYPTED_CONTENT);

export function shownItem(backend: Backend, item: StoredItem, query: Query): object {
  if (item.type === "reasoning")
    return shownReasoning({ ...item, status: item.status as ItemStatus }, viewOf(backend, false, wantsSealed(query)));
  if (item.type !== "message") return item;
  const texts = typeof item.content === "string" ? [item.content] : item.content.map((part) => textOf([part]));
  return {
    ...item,
    content: texts.map((text) => (item.role === "assistant" ? outputText(text) : { type: "input_text", text })),
  };
}

export const listOf = (backend: Backend, items: readonly StoredItem[], query: Query, has_more: boolean): object => ({
  object: "list",
  data: items.map((item) => shownItem(backend, item, query)),
  first_id: items[0]?.id ?? null,
  last_id: items.at(-1)?.id ?? null,
  has_more,
});

export function pageOf(backend: Backend, oldestFirst: readonly StoredItem[], query: Query): object {
  const { limit, order, after } = validate(PAGE, query);
  const items = order === "asc" ? oldestFirst : oldestFirst.toReversed();
  // Clients choose ids, and may use one twice. Going on from the last keeps a reader from going round in circles.
  const start = after === undefined ? 0 : items.findLastIndex(({ id }) => id === after) + 1;
  if (after !== undefined && start === 0)
    throw notFound(`There is no item ${JSON.stringify(after)} in this list.`, "after");
  return listOf(backend, items.slice(start, start + limit), query, start + limit < items.length);
}
