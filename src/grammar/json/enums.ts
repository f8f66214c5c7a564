import { isJsonObject, type Json } from "../../../harmony/message.ts";
import { literal } from "../ebnf/alphabet.ts";
import type { Rules, Sequence, Term } from "../ebnf/rules.ts";
import { type Budget, RuleError } from "../refusal.ts";
import { acceptsText } from "../regex/automaton.ts";
import { LISTED_FORMATS } from "./formats.ts";
import { allowsNumber } from "./numbers.ts";
import { type Branch, jsonType, listPlaces, locateAll, readLimits, readTypes, unsatisfiable } from "./schema.ts";
import { shapeAutomaton } from "./strings.ts";
import { colon, comma, gap } from "./syntax.ts";

const LISTS: readonly string[] = ["enum", "const"];
const OBJECT_KEYWORDS: readonly string[] = [
  ...["properties", "required", "additionalProperties", "propertyNames", "minProperties", "maxProperties"],
];
const ARRAY_KEYWORDS: readonly string[] = ["items", "prefixItems", "minItems", "maxItems"];

/** Those of the listed `values` that also satisfy the other keywords of `branch`. */
export function filterValid(values: readonly Json[], branch: Branch, budget: Budget): Json[] {
  const types = readTypes(branch);
  const shape = values.some((value) => typeof value === "string") ? shapeAutomaton(branch, budget, LISTED_FORMATS) : [];
  const { min, max } = readLimits(branch, "Length");
  return values.filter((value) => {
    if (!types.includes(jsonType(value))) return false;
    if (typeof value === "number") return Number.isFinite(value) && allowsNumber(branch, value);
    if (typeof value === "string")
      return [...value].length >= min && [...value].length <= max && acceptsText(shape, value);
    if (value === null || typeof value === "boolean") return true;
    const keywords = Array.isArray(value) ? ARRAY_KEYWORDS : OBJECT_KEYWORDS;
    const others = locateAll(branch, keywords);
    if (others === "") return true;
    throw new RuleError(
      `${locateAll(branch, LISTS)} lists an ${jsonType(value)}, which is not supported with ${others}`,
      undefined,
      listPlaces(branch, keywords),
    );
  });
}

export function enumRule(rules: Rules, branch: Branch, values: readonly Json[]): Term {
  const kept = filterValid(values, branch, rules.budget);
  if (kept.length === 0) return rules.never(unsatisfiable(branch, [...LISTS, "type"]));
  return rules.choice(kept.map((value) => spell(rules, value)));
}

function spell(rules: Rules, value: Json): Sequence {
  const joined = (open: string, parts: readonly Sequence[], close: string): Sequence => [
    literal(open),
    ...parts.flatMap((part, at) => [at === 0 ? gap(rules) : comma(rules), ...part]),
    gap(rules),
    literal(close),
  ];
  if (Array.isArray(value)) {
    const items = value.map((item) => spell(rules, item));
    return joined("[", items, "]");
  }
  if (!isJsonObject(value)) return [literal(JSON.stringify(value))];
  const members = Object.entries(value).map(([key, it]) => [...spell(rules, key), colon(rules), ...spell(rules, it)]);
  return joined("{", members, "}");
}
