import { isJsonObject, type Json, type JsonObject } from "../../../harmony/message.ts";
import { type Budget, inContext, type KeywordPlace, RuleError } from "../refusal.ts";

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"] as const;
export type JsonType = (typeof TYPES)[number];

/** A schema, and its place in the document as a JSON Pointer. */
export interface Schema {
  readonly keywords: JsonObject;
  readonly path: string;
  readonly document: JsonObject;
}

/** Schemas that one value must all satisfy. Only their own keywords count: references and choices are resolved. */
export type Branch = readonly Schema[];

const isCount = (value: Json): boolean => Number.isInteger(value) && Number(value) >= 0;
const isString = (value: Json): boolean => typeof value === "string";
const isSchema = (value: Json): boolean => typeof value === "boolean" || isJsonObject(value);
const isList = (value: Json): boolean => Array.isArray(value) && value.length > 0;
const isBound = (value: Json): boolean => Number.isFinite(value) || typeof value === "boolean";
const isType = (value: Json): boolean => TYPES.some((type) => type === value);

const WELL_FORMED: ReadonlyMap<string, (value: Json) => boolean> = new Map(
  Object.entries({
    type: (value: Json) => (Array.isArray(value) ? value.every(isType) : isType(value)),
    required: (value: Json) => Array.isArray(value) && value.every(isString),
    items: (value: Json) => Array.isArray(value) || isSchema(value),
    multipleOf: (value: Json) => Number.isFinite(value) && Number(value) > 0,
    ...{ enum: Array.isArray, prefixItems: Array.isArray, properties: isJsonObject },
    ...{ anyOf: isList, oneOf: isList, allOf: isList, $ref: isString, pattern: isString, format: isString },
    ...{ minimum: Number.isFinite, maximum: Number.isFinite, exclusiveMinimum: isBound, exclusiveMaximum: isBound },
    ...{ minLength: isCount, maxLength: isCount, minItems: isCount, maxItems: isCount },
    ...{ minProperties: isCount, maxProperties: isCount },
  }),
);

const UNSUPPORTED: ReadonlySet<string> = new Set([
  ...["not", "if", "contains", "uniqueItems", "patternProperties", "unevaluatedItems", "unevaluatedProperties"],
  ...["dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"],
  ...["formatMinimum", "formatMaximum", "formatExclusiveMinimum", "formatExclusiveMaximum"],
]);

const locate = (keyword: string, { path }: Schema): string => `"${keyword}" at ${path}`;

export function checkKeywords(schema: Schema): void {
  for (const [keyword, value] of Object.entries(schema.keywords)) {
    if (value === undefined || (keyword === "uniqueItems" && value === false)) continue;
    if (UNSUPPORTED.has(keyword)) throw keywordError([schema], [keyword], "is not supported");
    if (WELL_FORMED.get(keyword)?.(value) === false)
      throw keywordError([schema], [keyword], "has a value that JSON Schema does not allow", "Correct it.");
  }
}

/** `{ "not": {} }` is how zod writes `false`. */
const allowsAll = (value: Json | undefined): boolean =>
  value === true || (isJsonObject(value) && Object.keys(value).length === 0);

/** Schemas whose `$id` has been checked. A definition is visited again at each reference to it. */
const harmlessIds: WeakSet<JsonObject> = new WeakSet();

/** An `$id` would give the references below it another base. */
function checkId(owner: JsonObject, path: string): void {
  if (!harmlessIds.has(owner) && JSON.stringify(owner).includes('"$ref"'))
    throw new RuleError(`"$id" at ${path} is not supported around a "$ref"`, "Remove it.");
  harmlessIds.add(owner);
}

/** The schema that lies at `steps` below `parent`. */
export function schemaAt(parent: Schema, ...steps: readonly (string | number)[]): Schema {
  let { path } = parent;
  let value: Json | undefined = parent.keywords;
  for (const step of steps) {
    value = value instanceof Object && Object.hasOwn(value, step) ? (value as JsonObject)[step] : undefined;
    path += `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`;
    if (isJsonObject(value) && typeof value.$id === "string") checkId(value, path);
  }
  if (isJsonObject(value) && allowsAll(value.not)) value = false;
  if (typeof value === "boolean") value = value ? {} : { type: [] };
  if (!isJsonObject(value)) throw new RuleError(`there is no schema at ${path}`, "Correct it.");
  return { keywords: value, path, document: parent.document };
}

export const having = (branch: Branch, keyword: string): Schema[] =>
  branch.filter(({ keywords }) => keywords[keyword] !== undefined);

/** The strictest limits that a pair of keywords, such as `minItems` and `maxItems`, sets. */
export const readLimits = (branch: Branch, what: "Length" | "Items" | "Properties"): { min: number; max: number } => ({
  min: Math.max(0, ...branch.map(({ keywords }) => Number(keywords[`min${what}`] ?? 0))),
  max: Math.min(...branch.map(({ keywords }) => Number(keywords[`max${what}`] ?? Infinity))),
});

/** Those of `keywords` that `branch` uses, each with its place. */
export const locateAll = (branch: Branch, keywords: readonly string[]): string =>
  keywords.flatMap((keyword) => having(branch, keyword).map((schema) => locate(keyword, schema))).join(" with ");

export const listPlaces = (branch: Branch, keywords: readonly string[]): KeywordPlace[] =>
  keywords.flatMap((keyword) => having(branch, keyword).map(({ path }) => ({ keyword, path })));

/** An error that names those of `keywords` that `branch` uses, and blames them. */
export const keywordError = (branch: Branch, keywords: readonly string[], why: string, remedy?: string): RuleError =>
  new RuleError(`${locateAll(branch, keywords)} ${why}`, remedy, listPlaces(branch, keywords));

/** Runs `work`, and blames its errors on those of `keywords` that `branch` uses. */
export const inKeywords = <T>(branch: Branch, keywords: readonly string[], work: () => T): T =>
  inContext(locateAll(branch, keywords), work, listPlaces(branch, keywords));

export const unsatisfiable = (branch: Branch, keywords: readonly string[]): string =>
  `no value that can be generated satisfies ${locateAll(branch, keywords)}`;

/** `number` is listed only together with `integer`. */
export const readTypes = (branch: Branch): JsonType[] =>
  TYPES.filter((type) =>
    having(branch, "type").every(({ keywords }) => {
      const named = [keywords.type, keywords.nullable === true ? "null" : []].flat();
      return named.includes(type) || (type === "integer" && named.includes("number"));
    }),
  );

export const requiredKeys = (branch: Branch): Set<string> =>
  new Set(branch.flatMap(({ keywords }) => (keywords.required ?? []) as readonly string[]));

/** What the value of a property must satisfy. Without a name: of any property that no schema declares. */
export const propSchemas = (branch: Branch, name?: string): Schema[] =>
  branch.flatMap((schema) => {
    const { properties = {}, additionalProperties } = schema.keywords;
    if (name !== undefined && Object.hasOwn(properties as JsonObject, name))
      return schemaAt(schema, "properties", name);
    return additionalProperties === undefined ? [] : schemaAt(schema, "additionalProperties");
  });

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
