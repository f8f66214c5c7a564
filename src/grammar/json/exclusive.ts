/** A grammar can only express "at least one". That equals the "exactly one" of `oneOf` if the cases are disjoint. */
import type { Json } from "../../../harmony/message.ts";
import { type Budget, RuleError } from "../refusal.ts";
import { jsonType, listedValues, toValueKey } from "./listed.ts";
import { type Branch, locate, propSchemas, readTypes, requiredKeys, type Schema, schemaAt } from "./schema.ts";

/** How many properties deep to look for what tells two branches apart. */
const MAX_PROOF_DEPTH: number = 3;

type Case = readonly Branch[];

interface Proof {
  readonly budget: Budget;
  /** Branches that allow at least all that `schemas` do. */
  expandCases(schemas: readonly Schema[]): Case;
}

export function checkExclusive(schema: Schema, context: Branch, proof: Proof): void {
  const cases = (schema.keywords.oneOf as readonly Json[]).map((_, at) =>
    proof.expandCases([schemaAt(schema, "oneOf", at)]).map((branch) => [...context, ...branch]),
  );
  // Fast path for long lists with a value or a tag for each case. Comparing all pairs would use up the budget.
  if (listDistinctValues(cases, proof.budget) || haveDistinctTags(cases, proof)) return;
  for (const [second, branches] of cases.entries()) {
    const first = cases.slice(0, second).findIndex((earlier) => !areDisjoint(earlier, branches, proof, 0));
    if (first < 0) continue;
    throw new RuleError(
      `${locate("oneOf", schema)} has cases ${first} and ${second}, which one value might both satisfy`,
      'Use "anyOf", or give each case a required property with a "const" of its own.',
    );
  }
}

function listDistinctValues(cases: Iterable<Case>, budget: Budget): boolean {
  const seen = new Set<string>();
  const isNew = (value: Json): boolean => seen.size < seen.add(toValueKey(value, budget)).size;
  for (const branches of cases) if (!branches.every((it) => listedValues(it, budget)?.every(isNew))) return false;
  return true;
}

function haveDistinctTags(cases: readonly Case[], { budget, expandCases }: Proof): boolean {
  const branches = cases.flat();
  if (!branches.every((branch) => readTypes(branch).every((type) => type === "object"))) return false;
  const required = branches.map(requiredKeys);
  function* tags(name: string): Generator<Case> {
    for (const branch of branches) yield expandCases(propSchemas(branch, name));
  }
  return [...(required[0] ?? [])].some(
    (name) => required.every((names) => names.has(name)) && listDistinctValues(tags(name), budget),
  );
}

function areDisjoint(some: Case, others: Case, proof: Proof, depth: number): boolean {
  function differ(a: Branch, b: Branch): boolean {
    const joint = [...a, ...b];
    proof.budget.spend(10 * joint.length);
    const values = listedValues(joint, proof.budget);
    const types = readTypes(joint).filter((type) => values?.some((value) => jsonType(value) === type) ?? true);
    if (types.length === 0) return true;
    if (types.some((type) => type !== "object") || depth === MAX_PROOF_DEPTH) return false;
    const expandCases = (branch: Branch, name: string): Case => proof.expandCases(propSchemas(branch, name));
    return [...requiredKeys(joint)].some((name) =>
      areDisjoint(expandCases(a, name), expandCases(b, name), proof, depth + 1),
    );
  }
  return some.every((a) => others.every((b) => differ(a, b)));
}
