/**
 * JSON Schema is translated here because xgrammar 0.1.27's converter accepts invalid output: bare quotes and control
 * characters under `pattern` or `maxLength`, `0H5` for a range of numbers, 31 September, repeated keys. It also skips
 * `allOf`, `not`, `multipleOf` and the siblings of `$ref` or `enum`, and aborts on a quote in a property's name.
 */
import type { JsonObject } from "../../../harmony/message.ts";
import { literal } from "../ebnf/alphabet.ts";
import type { Rules, Sequence, Term } from "../ebnf/rules.ts";
import { RuleError } from "../refusal.ts";
import { expandBranches } from "./branches.ts";
import { arrayRule, objectRule } from "./containers.ts";
import { enumRule } from "./enums.ts";
import { numberRule } from "./numbers.ts";
import { type Branch, having, type JsonType, listedValues, readTypes, type Schema, unsatisfiable } from "./schema.ts";
import { stringRule } from "./strings.ts";

const MAX_DEPTH: number = 128;

/** Matches only JSON that satisfies `document`, though not every spelling of it. */
export function schemaRule(rules: Rules, document: JsonObject): Term {
  const known = new Map<string, Term>();
  let depth = 0;

  function valueRule(schemas: readonly Schema[]): Term {
    return rules.choice(expandBranches(schemas, rules.budget).map((branch) => [branchRule(branch)]));
  }

  function branchRule(repeating: Branch): Term {
    // Schemas that only point elsewhere are dropped, so that all references to one definition share its rule.
    const branch = [...new Map(repeating.filter(hasOwnKeywords).map((it) => [it.path, it])).values()];
    if (branch.length === 0) return rules.recursive("any JSON value", () => buildChoices(branch));
    const key = JSON.stringify(branch.map(({ path }) => path));
    const made = known.get(key);
    if (made !== undefined) return made;
    if (++depth > MAX_DEPTH)
      throw new RuleError(`the schema is nested too deeply at ${branch[0]?.path}`, "Flatten it.");
    const name = rules.declare();
    known.set(key, name);
    rules.define(name, buildChoices(branch));
    depth -= 1;
    return name;
  }

  function buildChoices(branch: Branch): Sequence[] {
    const values = listedValues(branch, rules.budget);
    if (values !== undefined) return [[enumRule(rules, branch, values)]];
    const types = readTypes(branch);
    if (types.length === 0) return [[rules.never(describeConflict(branch))]];
    return types.filter((type) => type !== "integer" || !types.includes("number")).map((it) => [typeRule(branch, it)]);
  }

  function typeRule(branch: Branch, type: JsonType): Term {
    switch (type) {
      case "object":
        return objectRule(rules, branch, valueRule);
      case "array":
        return arrayRule(rules, branch, valueRule);
      case "string":
        return stringRule(rules, branch);
      case "boolean":
        return rules.choice([[literal("true")], [literal("false")]]);
      case "null":
        return literal("null");
      default:
        return numberRule(rules, branch, type);
    }
  }

  if (measureDepth(document) > 4 * MAX_DEPTH) throw new RuleError("the schema is nested too deeply", "Flatten it.");
  return valueRule([{ keywords: document, path: "#", document }]);
}

const INERT: ReadonlySet<string> = new Set(["$ref", "allOf", "anyOf", "oneOf", "title", "description", "default"]);
const hasOwnKeywords = ({ keywords }: Schema): boolean => Object.keys(keywords).some((it) => !INERT.has(it));

function describeConflict(branch: Branch): string {
  const closed = having(branch, "type").find(({ keywords }) => String(keywords.type) === "");
  return closed === undefined
    ? unsatisfiable(branch, ["type"])
    : `a value is required where ${closed.path} allows none`;
}

/** Counted without recursion, since it guards the code that recurses. */
function measureDepth(document: JsonObject): number {
  let nesting = 0;
  for (let level: object[] = [document]; level.length > 0 && nesting <= 4 * MAX_DEPTH; nesting += 1) {
    level = level.flatMap((it) => Object.values(it).filter((value) => typeof value === "object" && value !== null));
  }
  return nesting;
}
