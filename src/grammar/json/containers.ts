import type { JsonObject } from "../../../harmony/message.ts";
import { literal } from "../ebnf/alphabet.ts";
import { type Rules, repeat, type Term } from "../ebnf/rules.ts";
import { inContext } from "../refusal.ts";
import { subtract } from "../regex/automaton.ts";
import { buildDfa, exactText } from "../regex/pattern.ts";
import { expandBranches } from "./branches.ts";
import { filterValid } from "./enums.ts";
import {
  type Branch,
  having,
  keywordError,
  listedValues,
  locateAll,
  propSchemas,
  readLimits,
  readTypes,
  requiredKeys,
  type Schema,
  schemaAt,
  unsatisfiable,
} from "./schema.ts";
import { quoted, stringAutomaton, stringRule } from "./strings.ts";
import { bracketed, colon, comma } from "./syntax.ts";

/** Declared properties come in the schema's order, and any others after them. */
export function objectRule(rules: Rules, branch: Branch, valueRule: (schemas: readonly Schema[]) => Term): Term {
  const { budget } = rules;
  const required = requiredKeys(branch);
  const declared = branch.flatMap(({ keywords }) => Object.keys((keywords.properties ?? {}) as JsonObject));
  const names = [...new Set([...declared, ...required])];
  const keyBranches = expandBranches(
    having(branch, "propertyNames").map((it) => schemaAt(it, "propertyNames")),
    budget,
  );
  const { min, max } = readLimits(branch, "Properties");
  // Two undeclared keys may be equal, so at most one of them counts towards `minProperties`.
  if (min > Math.max(required.size, 1)) throw keywordError(branch, ["minProperties"], "is above 1");
  if (max < names.length) throw keywordError(branch, ["maxProperties"], "is below the number declared");
  if (min > max) return rules.never(unsatisfiable(branch, ["minProperties", "maxProperties"]));

  const isAllowed = (name: string): boolean =>
    keyBranches.some(
      (it) => (listedValues(it, budget)?.includes(name) ?? true) && filterValid([name], it, budget).length > 0,
    );
  const member = (name: string): Term =>
    isAllowed(name)
      ? rules.sequence(literal(JSON.stringify(name)), colon(rules), valueRule(propSchemas(branch, name)))
      : rules.never(`${locateAll(branch, ["propertyNames"])} does not allow the required ${JSON.stringify(name)}`);

  // `first` begins the members that are left, and `rest` continues them after a comma.
  let first = rules.never(unsatisfiable(branch, ["minProperties", "required"]));
  let rest = rules.sequence();
  if (isOpen(branch, declared) && max > names.length) {
    const noKey = rules.never(unsatisfiable(branch, ["minProperties", "propertyNames"]));
    const key = rules.choice([[noKey], ...keyBranches.map((it) => [otherKey(rules, it, names, branch)])]);
    const other = rules.sequence(key, colon(rules), valueRule(propSchemas(branch)));
    const another = rules.sequence(comma(rules), other);
    first = rules.sequence(other, repeat(rules, another, 0, max - names.length - 1));
    rest = repeat(rules, another, 0, max - names.length);
  }
  for (const [name, term] of names.map((it) => [it, member(it)] as const).reverse()) {
    first = rules.choice(required.has(name) ? [[term, rest]] : [[term, rest], [first]]);
    rest = rules.choice(required.has(name) ? [[comma(rules), term, rest]] : [[comma(rules), term, rest], [rest]]);
  }
  return bracketed(rules, "{}", first, required.size === 0 && min === 0);
}

/** A schema that declares properties and says nothing of others is taken not to want them. */
function isOpen(branch: Branch, declared: readonly string[]): boolean {
  const stated = having(branch, "additionalProperties").map(({ keywords }) => keywords.additionalProperties);
  return !stated.includes(false) && (stated.length > 0 || declared.length === 0);
}

/** A key that repeated a declared one would replace its value when parsed. */
function otherKey(rules: Rules, keyBranch: Branch, names: readonly string[], owner: Branch): Term {
  const { budget } = rules;
  if (!readTypes(keyBranch).includes("string")) return rules.declare();
  const listed = listedValues(keyBranch, budget);
  if (listed !== undefined) {
    const taken = new Set(names);
    const keys = filterValid(listed, keyBranch, budget).filter((key) => typeof key === "string" && !taken.has(key));
    return rules.choice(keys.map((key) => [literal(JSON.stringify(key))]));
  }
  if (names.length === 0) return stringRule(rules, keyBranch);
  const allowed = stringAutomaton(keyBranch, budget);
  return inContext(locateAll(owner, ["additionalProperties", "required"]), () =>
    quoted(rules, subtract(allowed, buildDfa({ kind: "choice", parts: names.map(exactText) }, budget), budget)),
  );
}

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
