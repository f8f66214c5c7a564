import { repeat } from "../ebnf/repeat.ts";
import type { Rules, Term } from "../ebnf/rules.ts";
import { type Branch, readLimits, type Schema, schemaAt, unsatisfiable } from "./schema.ts";
import { bracketed, comma } from "./syntax.ts";

/** Before 2020, a tuple was a list under `items`, and the rest `additionalItems`. */
const tupleKeywords = ({ keywords }: Schema): readonly [tuple: string, rest: string] =>
  Array.isArray(keywords.items) ? ["items", "additionalItems"] : ["prefixItems", "items"];

function tupleLength(schema: Schema): number {
  const tuple = schema.keywords[tupleKeywords(schema)[0]];
  return Array.isArray(tuple) ? tuple.length : 0;
}

const itemSchemas = (branch: Branch, index: number): Schema[] =>
  branch.flatMap((schema) => {
    const [tuple, rest] = tupleKeywords(schema);
    if (index < tupleLength(schema)) return schemaAt(schema, tuple, index);
    return schema.keywords[rest] === undefined ? [] : schemaAt(schema, rest);
  });

export function arrayRule(rules: Rules, branch: Branch, valueRule: (schemas: readonly Schema[]) => Term): Term {
  const { min, max } = readLimits(branch, "Items");
  if (min > max) return rules.never(unsatisfiable(branch, ["minItems", "maxItems"]));
  if (max === 0) return bracketed(rules, "[]", rules.declare(), true);

  const placed = Math.min(Math.max(1, ...branch.map(tupleLength)), max);
  const later = (index: number): Term => rules.sequence(comma(rules), valueRule(itemSchemas(branch, index)));
  let rest = repeat(rules, later(placed), Math.max(min - placed, 0), max - placed);
  for (let index = placed - 1; index > 0; index -= 1) {
    rest = index < min ? rules.sequence(later(index), rest) : rules.optional(later(index), rest);
  }
  return bracketed(rules, "[]", rules.sequence(valueRule(itemSchemas(branch, 0)), rest), min === 0);
}
