/** Client tools whose calls have an item type of their own. */
import { newId } from "../../run/ids.ts";
import { ID_PREFIXES } from "../input.ts";
import type { OutputItem } from "../wire.ts";

/** Makes the items of one call, from input that the tool's `convertInput` has accepted. */
export type CallWriter = (input: string) => OutputItem[];

/** The item's id and the call's share a suffix, so that the store can find one by the other. */
export function newCall<Type extends keyof typeof ID_PREFIXES>(
  type: Type,
): { type: Type; id: string; call_id: string; status: "in_progress" } {
  const suffix = newId("");
  return { type, id: ID_PREFIXES[type] + suffix, call_id: `call${suffix}`, status: "in_progress" };
}
