/** Formats stored items for the routes that list them. */

import { paginate, type Query, toWireList, withoutBrackets } from "../http/pages.ts";
import type { KeyScope } from "../run/scope.ts";
import { contentText, type StoredItem } from "./input.ts";
import { outputText } from "./items.ts";
import { chooseView, ENCRYPTED_CONTENT, toWireReasoning } from "./reasoning-view.ts";
import type { ItemStatus } from "./wire.ts";

export const wantsEncrypted = (query: Query): boolean =>
  [withoutBrackets(query).include].flat().includes(ENCRYPTED_CONTENT);

export function toWireItem(scope: KeyScope, item: StoredItem, query: Query): object {
  if (item.type === "reasoning")
    return toWireReasoning(
      { ...item, status: item.status as ItemStatus },
      chooseView(scope, false, wantsEncrypted(query)),
    );
  if (item.type !== "message") return item;
  const shown = (text: string): object => (item.role === "assistant" ? outputText(text) : { type: "input_text", text });
  if (typeof item.content === "string") return { ...item, content: [shown(item.content)] };
  const content = item.content.map((part) =>
    part.type === "input_file" || "annotations" in part ? part : shown(contentText([part])),
  );
  return { ...item, content };
}

export const itemList = (scope: KeyScope, items: readonly StoredItem[], query: Query): object =>
  toWireList(items, (item) => toWireItem(scope, item, query), false);

export const itemPage = (scope: KeyScope, oldestFirst: readonly StoredItem[], query: Query): object =>
  paginate(oldestFirst, query, (item) => toWireItem(scope, item, query));
