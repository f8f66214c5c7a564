import type { KeyScope } from "../../run/scope.ts";
import type { StoredItem } from "../input.ts";
import { outputText } from "../items.ts";
import { chooseView, toWireReasoning } from "../reasoning-view.ts";
import type { ItemStatus } from "../wire.ts";
import { contentText } from "./content.ts";

/** Formats a stored item for the routes that list them. */
export function toWireItem(scope: KeyScope, item: StoredItem, wantsEncrypted: boolean): object {
  const view = chooseView(scope, false, wantsEncrypted);
  if (item.type === "reasoning") return toWireReasoning({ ...item, status: item.status as ItemStatus }, view);
  if (item.type === "foreign") return { ...item.given, id: item.id };
  if (item.type !== "message") return item;
  const shown = (text: string): object => (item.role === "assistant" ? outputText(text) : { type: "input_text", text });
  if (typeof item.content === "string") return { ...item, content: [shown(item.content)] };
  const content = item.content.map((part) =>
    part.type === "input_file" || "annotations" in part ? part : shown(contentText([part])),
  );
  return { ...item, content };
}
