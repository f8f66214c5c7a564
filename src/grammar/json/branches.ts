import { unescape as unescapeUrl } from "node:querystring";
import { isJsonObject, type Json } from "../../../harmony/message.ts";
import { type Budget, inContext, RuleError, SIMPLIFY, TooLarge } from "../refusal.ts";
import { checkExclusive } from "./exclusive.ts";
import { type Branch, checkKeywords, locate, type Schema, schemaAt } from "./schema.ts";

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
    if (typeof $ref === "string") factors.push(inner(inContext(locate("$ref", schema), () => resolve($ref, schema))));
    if (anyOf !== undefined) factors.push(listed("anyOf").flat());
    if (oneOf !== undefined) factors.push(listed("oneOf").flat());
    if (oneOf !== undefined && reading === "exact")
      checkExclusive(schema, own, { budget, expandCases: (some) => expandBranches(some, budget, "loose") });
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
