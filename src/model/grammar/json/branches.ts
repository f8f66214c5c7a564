import { unescape as unescapeUrl } from "node:querystring";
import { isJsonObject, type Json } from "../../../../harmony/message.ts";
import { type Budget, Refusal, TooLarge, within } from "../refusal.ts";
import { listedValues, typeOf } from "./listed.ts";
import {
  type Branch,
  checkKeywords,
  placeOf,
  propertyOf,
  requiredOf,
  type Schema,
  schemaAt,
  typesOf,
} from "./schema.ts";

const MAX_BRANCHES: number = 1_000;
const MAX_NESTING: number = 64;
/** Paths are the keys of a map, and V8 gives all longer strings of one length the same hash. */
const MAX_PATH_LENGTH: number = 16_000;
const USUAL_KEYWORDS: number = 32;
/** How many properties deep to look for what tells two branches apart. */
const MAX_PROOF_DEPTH: number = 3;

/** `exact` proves each `oneOf` exclusive. `loose` reads it as `anyOf`, which allows more, and so is safe in a proof. */
type Reading = "exact" | "loose";

/** The ways to satisfy all of `schemas`, with `$ref`, `allOf`, `anyOf` and `oneOf` multiplied out. */
export function branchesOf(schemas: readonly Schema[], budget: Budget, reading: Reading = "exact"): Branch[] {
  function multiply(factors: readonly (readonly Branch[])[], owner: Schema | undefined): Branch[] {
    return factors.reduce<Branch[]>(
      (product, factor) => {
        if (product.length * factor.length > MAX_BRANCHES)
          throw new Refusal(
            `"anyOf", "oneOf" and "allOf" at ${owner?.path} make too many cases`,
            new TooLarge().remedy,
          );
        const branches = product.flatMap((left) => factor.map((right) => [...left, ...right]));
        budget.spend(10 * branches.flat().length);
        return branches;
      },
      [[]],
    );
  }

  function expand(schema: Schema, outer: readonly string[]): Branch[] {
    if (outer.includes(schema.path))
      throw new Refusal(`"$ref" leads from ${schema.path} back to itself`, "Correct it.");
    if (outer.length > MAX_NESTING) throw new Refusal(`"$ref" or "allOf" is nested too deeply at ${schema.path}`);
    checkKeywords(schema);
    const { $ref, anyOf, oneOf, required } = schema.keywords;
    // A schema is read again at each reference to it, and its path holds every name above it.
    if (schema.path.length > MAX_PATH_LENGTH) throw new TooLarge();
    budget.spend(10 * Math.max(Object.keys(schema.keywords).length - USUAL_KEYWORDS, 0) + (schema.path.length >> 6));
    if (Array.isArray(required)) budget.spend(required.length >> 2);
    const inner = (part: Schema): Branch[] => expand(part, [...outer, schema.path]);
    const listed = (keyword: string): Branch[][] =>
      ((schema.keywords[keyword] ?? []) as readonly Json[]).map((_, at) => inner(schemaAt(schema, keyword, at)));

    const own = [schema, ...(reading === "exact" ? discriminatorOf(schema) : [])];
    const factors = [[own], ...listed("allOf")];
    if (typeof $ref === "string") factors.push(inner(within(placeOf("$ref", schema), () => resolve($ref, schema))));
    if (anyOf !== undefined) factors.push(listed("anyOf").flat());
    if (oneOf !== undefined) factors.push(listed("oneOf").flat());
    if (oneOf !== undefined && reading === "exact") checkExclusive(schema, own, budget);
    return multiply(factors, schema);
  }

  return multiply(
    schemas.map((schema) => expand(schema, [])),
    schemas[0],
  );
}

function resolve(reference: string, { document }: Schema): Schema {
  if (!/^#(\/|$)/.test(reference))
    throw new Refusal(`${reference} is not a pointer into this schema`, "Put its target under $defs.");
  const steps = reference.split("/").slice(1);
  const decoded = steps.map((step) => unescapeUrl(step).replaceAll("~1", "/").replaceAll("~0", "~"));
  return schemaAt({ keywords: document, path: "#", document }, ...decoded);
}

/** Pydantic leaves a discriminator that has a default out of `required`. Always writing it keeps the cases apart. */
function discriminatorOf(schema: Schema): Schema[] {
  const { discriminator, oneOf } = schema.keywords;
  if (oneOf === undefined || !isJsonObject(discriminator) || typeof discriminator.propertyName !== "string") return [];
  return [{ ...schema, keywords: { required: [discriminator.propertyName] }, path: `${schema.path}/discriminator` }];
}

/** A grammar can only say "at least one", which is "exactly one" where no value fits two cases. */
function checkExclusive(schema: Schema, context: Branch, budget: Budget): void {
  const cases = (schema.keywords.oneOf as readonly Json[]).map((_, at) =>
    branchesOf([schemaAt(schema, "oneOf", at)], budget, "loose").map((branch) => [...context, ...branch]),
  );
  for (const [second, branches] of cases.entries()) {
    const first = cases.slice(0, second).findIndex((earlier) => !areDisjoint(earlier, branches, budget, 0));
    if (first < 0) continue;
    throw new Refusal(
      `${placeOf("oneOf", schema)} has cases ${first} and ${second}, which one value might both satisfy`,
      'Use "anyOf", or give each case a required property with a "const" of its own.',
    );
  }
}

function areDisjoint(some: readonly Branch[], others: readonly Branch[], budget: Budget, depth: number): boolean {
  function differ(a: Branch, b: Branch): boolean {
    const joint = [...a, ...b];
    budget.spend(10 * joint.length);
    const values = listedValues(joint, budget);
    const types = typesOf(joint).filter((type) => values?.some((value) => typeOf(value) === type) ?? true);
    if (types.length === 0) return true;
    if (types.some((type) => type !== "object") || depth === MAX_PROOF_DEPTH) return false;
    const casesOf = (branch: Branch, name: string): Branch[] => branchesOf(propertyOf(branch, name), budget, "loose");
    return [...requiredOf(joint)].some((name) => areDisjoint(casesOf(a, name), casesOf(b, name), budget, depth + 1));
  }
  return some.every((a) => others.every((b) => differ(a, b)));
}
