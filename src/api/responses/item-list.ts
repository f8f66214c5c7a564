/** Formats stored items for the routes that list them. */

import { listOf, pageOf, type Query, withoutBrackets } from "../http/pages.ts";
import type { KeyScope } from "../run/scope.ts";
import { type StoredItem, textOf } from "./input.ts";
import { outputText } from "./items.ts";
import { ENCRYPTED_CONTENT, shownReasoning, viewOf } from "./reasoning-view.ts";
import type { ItemStatus } from "./wire.ts";

export const wantsSealed = (query: Query): boolean =>
  [withoutBrackets(query).include].flat().includes(ENCRYPTED_CONTENT);

export function shownItem(scope: KeyScope, item: StoredItem, query: Query): object {
  if (item.type === "reasoning")
    return shownReasoning({ ...item, status: item.status as ItemStatus }, viewOf(scope, false, wantsSealed(query)));
  if (item.type !== "message") return item;
  const shown = (text: string): object => (item.role === "assistant" ? outputText(text) : { type: "input_text", text });
  if (typeof item.content === "string") return { ...item, content: [shown(item.content)] };
  const content = item.content.map((part) =>
    part.type === "input_file" || "annotations" in part ? part : shown(textOf([part])),
  );
  return { ...item, content };
}

export const itemList = (scope: KeyScope, items: readonly StoredItem[], query: Query): object =>
  listOf(items, (item) => shownItem(scope, item, query), false);

export const itemPage = (scope: KeyScope, oldestFirst: readonly StoredItem[], query: Query): object =>
  pageOf(oldestFirst, query, (item) => shownItem(scope, item, query));
