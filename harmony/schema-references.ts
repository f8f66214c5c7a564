/** Writes out a schema's `$ref`s, since the format has no named types. */
import { unescape as unescapeUrl } from "node:querystring";
import { isJsonObject, type Json, type JsonObject } from "./message.ts";

/** `$ref`s can expand without end. Past these limits a reference stays as it is. */
const MAX_INLINED_CHARACTERS: number = 500_000;
/** An empty schema is short, and takes as long to show as any other. */
const LEAST_CHARACTERS_PER_OBJECT: number = 100;
const MAX_REFERENCE_DEPTH: number = 16;
const MAX_INLINED_LEVEL: number = 32;

export interface InlineBudget {
  characters: number;
}

/** The budget that all schemas of one prompt share. It is about twice what gpt-oss's context holds. */
export const newInlineBudget = (): InlineBudget => ({ characters: 2 * MAX_INLINED_CHARACTERS });

/** Keywords whose value is a schema or a list of them. */
const HOLD_SCHEMAS: ReadonlySet<string> = new Set([
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"],
  ...["additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "contentSchema"],
]);
/** Keywords whose value has a schema for each name. */
const HOLD_NAMED_SCHEMAS: ReadonlySet<string> = new Set([
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
]);

const isLeftAlone = (key: string): boolean =>
  !HOLD_SCHEMAS.has(key) && !HOLD_NAMED_SCHEMAS.has(key) && !key.startsWith("$") && key !== "definitions";

const mapValues = (object: JsonObject, change: (value: Json, key: string) => Json): JsonObject =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/**
 * Each reference's target joins the `allOf` of the schema that refers to it. A reference to a schema that it lies in
 * stays, and that schema gets the reference as its `$id`. Definitions stay only if a reference could not be followed.
 */
export function inlineReferences(root: JsonObject, budget: InlineBudget): JsonObject {
  const recurring = new Set<string>();
  let inlinedCharacters = 0;
  let needsDefinitions = false;

  function visit(node: Json, outer: readonly string[], level: number): Json {
    if (Array.isArray(node)) return node.map((item) => visit(item, outer, level));
    if (!isJsonObject(node) || Object.keys(node).every(isLeftAlone)) return node;
    const { $defs: _defs, definitions: _definitions, $schema: _schema, $id: _id, ...keywords } = node;
    const visitPart = (part: Json): Json => visit(part, outer, level + 1);
    const visited = mapValues(keywords, (value, key) => {
      if (HOLD_NAMED_SCHEMAS.has(key) && isJsonObject(value)) return mapValues(value, visitPart);
      return HOLD_SCHEMAS.has(key) ? visitPart(value) : value;
    });
    if ("$dynamicRef" in visited) needsDefinitions = true;
    const target = typeof visited.$ref === "string" ? follow(visited.$ref, outer, level) : undefined;
    if (target === undefined) return visited;
    const { $ref: _ref, allOf = [], ...own } = visited;
    return { ...own, allOf: [target, allOf].flat() };
  }

  function follow(reference: string, outer: readonly string[], level: number): Json | undefined {
    if (outer.includes(reference)) {
      recurring.add(reference);
      return undefined;
    }
    const target = resolvePointer(root, reference);
    if (typeof target === "boolean") return target;
    const hasRoom = inlinedCharacters < MAX_INLINED_CHARACTERS && budget.characters > 0;
    if (!isJsonObject(target) || !hasRoom || outer.length > MAX_REFERENCE_DEPTH || level >= MAX_INLINED_LEVEL) {
      needsDefinitions = true;
      return undefined;
    }
    const json = JSON.stringify(target);
    const length = Math.max(json.length, LEAST_CHARACTERS_PER_OBJECT * (json.split("{").length - 1));
    inlinedCharacters += length;
    budget.characters -= length;
    return inline(target, reference, outer, level);
  }

  function inline(target: JsonObject, reference: string, outer: readonly string[], level: number): JsonObject {
    const inlined = visit(target, [...outer, reference], level) as JsonObject;
    return recurring.delete(reference) ? { $id: reference, ...inlined } : inlined;
  }

  const inlined = inline(root, "#", [], 0);
  const definitions = Object.entries(root).filter(([key]) => key === "$defs" || key === "definitions");
  return needsDefinitions ? { ...inlined, ...Object.fromEntries(definitions) } : inlined;
}

function resolvePointer(root: JsonObject, reference: string): Json | undefined {
  if (!reference.startsWith("#/")) return undefined;
  let node: Json | undefined = root;
  for (const part of reference.slice(2).split("/")) {
    const key = unescapeUrl(part).replaceAll("~1", "/").replaceAll("~0", "~");
    // A pointer may index into an array, as in `#/properties/a/anyOf/0`.
    node = Object.hasOwn(Object(node), key) ? (node as JsonObject)[key] : undefined;
  }
  return node;
}
