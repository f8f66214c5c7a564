import { unescape as unescapeUrl } from "node:querystring";
import { isJsonObject, type Json } from "../../../harmony/message.ts";
import { type Budget, RuleError, SIMPLIFY, TooLarge } from "../refusal.ts";
import {
  type Branch,
  checkKeywords,
  inKeywords,
  jsonType,
  keywordError,
  listedValues,
  propSchemas,
  readTypes,
  requiredKeys,
  type Schema,
  schemaAt,
  toValueKey,
} from "./schema.ts";

const MAX_BRANCHES: number = 1_000;
const MAX_NESTING: number = 64;
/** Paths are map keys, and V8 hashes longer strings by their length alone, which makes lookups slow. */
const MAX_PATH_LENGTH: number = 16_000;
const USUAL_KEYWORDS: number = 32;

/** `exact` proves each `oneOf` exclusive. `loose` reads it as `anyOf`, which allows more, and so is safe in a proof. */
type OneOfMode = "exact" | "loose";

/** The ways to satisfy all of `schemas`, with `$ref`, `allOf`, `anyOf` and `oneOf` multiplied out. */
export function expandBranches(schemas: readonly Schema[], budget: Budget, reading: OneOfMode = "exact"): Branch[] {
  function multiply(factors: readonly (readonly Branch[])[], owner: Schema | undefined): Branch[] {
    return factors.reduce<Branch[]>(
      (product, factor) => {
        if (product.length * factor.length > MAX_BRANCHES)
          throw new RuleError(`"anyOf", "oneOf" and "allOf" at ${owner?.path} make too many cases`, SIMPLIFY);
        const branches = product.flatMap((left) => factor.map((right) => [...left, ...right]));
        budget.spend(10 * branches.flat().length);
        return branches;
      },
      [[]],
    );
  }

  function expand(schema: Schema, outer: readonly string[]): Branch[] {
    if (outer.includes(schema.path))
      throw new RuleError(`"$ref" leads from ${schema.path} back to itself`, "Correct it.");
    if (outer.length > MAX_NESTING) throw new RuleError(`"$ref" or "allOf" is nested too deeply at ${schema.path}`);
    checkKeywords(schema);
    const { $ref, anyOf, oneOf, required } = schema.keywords;
    // A schema is read again at each reference to it, and its path holds every name above it.
    if (schema.path.length > MAX_PATH_LENGTH) throw new TooLarge();
    budget.spend(10 * Math.max(Object.keys(schema.keywords).length - USUAL_KEYWORDS, 0) + (schema.path.length >> 6));
    if (Array.isArray(required)) budget.spend(required.length >> 2);
    const inner = (part: Schema): Branch[] => expand(part, [...outer, schema.path]);
    const listed = (keyword: string): Branch[][] =>
      ((schema.keywords[keyword] ?? []) as readonly Json[]).map((_, at) => inner(schemaAt(schema, keyword, at)));

    const own = [schema, ...(reading === "exact" ? requireTag(schema) : [])];
    const factors = [[own], ...listed("allOf")];
    if (typeof $ref === "string") factors.push(inner(inKeywords([schema], ["$ref"], () => resolve($ref, schema))));
    if (anyOf !== undefined) factors.push(listed("anyOf").flat());
    if (oneOf !== undefined) factors.push(listed("oneOf").flat());
    if (oneOf !== undefined && reading === "exact") checkExclusive(schema, own, budget);
    return multiply(factors, schema);
  }

  const expanded = schemas.map((schema) => expand(schema, []));
  return multiply(expanded, schemas[0]);
}

function resolve(reference: string, { document }: Schema): Schema {
  if (!/^#(\/|$)/.test(reference))
    throw new RuleError(`${reference} is not a pointer into this schema`, "Put its target under $defs.");
  const steps = reference.split("/").slice(1);
  const decoded = steps.map((step) => unescapeUrl(step).replaceAll("~1", "/").replaceAll("~0", "~"));
  return schemaAt({ keywords: document, path: "#", document }, ...decoded);
}

/** Pydantic leaves a discriminator that has a default out of `required`. Always writing it keeps the cases apart. */
function requireTag(schema: Schema): Schema[] {
  const { discriminator, oneOf } = schema.keywords;
  if (oneOf === undefined || !isJsonObject(discriminator) || typeof discriminator.propertyName !== "string") return [];
  return [{ ...schema, keywords: { required: [discriminator.propertyName] }, path: `${schema.path}/discriminator` }];
}

// A grammar can only express "at least one". That equals the "exactly one" of `oneOf` if the cases are disjoint.
/** How many properties deep to look for what tells two branches apart. */
const MAX_PROOF_DEPTH: number = 3;

type Case = readonly Branch[];

/** Branches that allow at least all that `schemas` do. */
const expandCases = (schemas: readonly Schema[], budget: Budget): Case => expandBranches(schemas, budget, "loose");

function checkExclusive(schema: Schema, context: Branch, budget: Budget): void {
  const cases = (schema.keywords.oneOf as readonly Json[]).map((_, at) =>
    expandCases([schemaAt(schema, "oneOf", at)], budget).map((branch) => [...context, ...branch]),
  );
  // Fast path for long lists with a value or a tag for each case. Comparing all pairs would use up the budget.
  if (listDistinctValues(cases, budget) || haveDistinctTags(cases, budget)) return;
  for (const [second, branches] of cases.entries()) {
    const first = cases.slice(0, second).findIndex((earlier) => !areDisjoint(earlier, branches, budget, 0));
    if (first < 0) continue;
    throw keywordError(
      [schema],
      ["oneOf"],
      `has cases ${first} and ${second}, which one value might both satisfy`,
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

function haveDistinctTags(cases: readonly Case[], budget: Budget): boolean {
  const branches = cases.flat();
  if (!branches.every((branch) => readTypes(branch).every((type) => type === "object"))) return false;
  const required = branches.map(requiredKeys);
  function* tags(name: string): Generator<Case> {
    for (const branch of branches) yield expandCases(propSchemas(branch, name), budget);
  }
  return [...(required[0] ?? [])].some(
    (name) => required.every((names) => names.has(name)) && listDistinctValues(tags(name), budget),
  );
}

function areDisjoint(some: Case, others: Case, budget: Budget, depth: number): boolean {
  function differ(a: Branch, b: Branch): boolean {
    const joint = [...a, ...b];
    budget.spend(10 * joint.length);
    const values = listedValues(joint, budget);
    const types = readTypes(joint).filter((type) => values?.some((value) => jsonType(value) === type) ?? true);
    if (types.length === 0) return true;
    if (types.some((type) => type !== "object") || depth === MAX_PROOF_DEPTH) return false;
    const casesAt = (branch: Branch, name: string): Case => expandCases(propSchemas(branch, name), budget);
    return [...requiredKeys(joint)].some((name) => areDisjoint(casesAt(a, name), casesAt(b, name), budget, depth + 1));
  }
  return some.every((a) => others.every((b) => differ(a, b)));
}
