import { isJsonObject, type Json } from "../../../harmony/message.ts";
import type { Budget } from "../refusal.ts";
import type { Branch, JsonType } from "./schema.ts";

export function jsonType(value: Json): JsonType {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : (typeof value as JsonType);
}

/** A canonical string: equal values give the same one, whatever the order of their keys. */
export function toValueKey(value: Json, budget: Budget): string {
  const key = JSON.stringify(value, (_, it: Json) =>
    isJsonObject(it) ? Object.fromEntries(Object.entries(it).sort(([a], [b]) => (a < b ? -1 : 1))) : it,
  );
  budget.spendOn(key);
  return key;
}

/** The values that every `enum` and `const` of `branch` allows; undefined if it has neither. */
export function listedValues(branch: Branch, budget: Budget): readonly Json[] | undefined {
  const lists = branch.flatMap(({ keywords }) => [
    ...(keywords.enum === undefined ? [] : [keywords.enum as readonly Json[]]),
    ...(keywords.const === undefined ? [] : [[keywords.const]]),
  ]);
  if (lists.length === 0) return undefined;
  budget.spend(lists.reduce((sum, list) => sum + 10 * list.length, 0));
  return lists.reduce((kept, list) => {
    const keys = new Set(list.map((value) => toValueKey(value, budget)));
    return kept.filter((value) => keys.has(toValueKey(value, budget)));
  });
}
