/** Folds `allOf`, and a choice between one schema and null, into the schema that has them. */
import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type Json, type JsonObject } from "./message.ts";

/** What cannot be folded stays under `allOf`. */
export function mergeParts(schema: JsonObject): JsonObject {
  if (!("allOf" in schema || "anyOf" in schema || "oneOf" in schema)) return schema;
  const keywords = new Map<string, Json>();
  const conflicts: Json[] = [];
  /** Each property's schemas, and each required name. */
  const properties = new Map<string, Json[]>();
  const required = new Set<Json>();

  function add(key: string, value: Json): void {
    const held = keywords.get(key);
    if (key === "properties" && isJsonObject(value)) {
      for (const [name, property] of Object.entries(value))
        if (properties.get(name)?.push(property) === undefined) properties.set(name, [property]);
      keywords.set(key, {});
    } else if (key === "required" && Array.isArray(value)) for (const name of value) required.add(name);
    else if (key === "properties" || key === "required") conflicts.push({ [key]: value });
    else if (held === undefined) keywords.set(key, value);
    else if (isDeepStrictEqual(held, value)) return;
    else if (key === "description" && typeof held === "string" && typeof value === "string")
      keywords.set(key, `${held} ${value}`);
    else conflicts.push({ [key]: value });
  }

  function absorb(part: Json): void {
    if (!isJsonObject(part)) {
      if (part !== true) conflicts.push(part);
      return;
    }
    const inner: Json[] = [];
    for (const [key, value] of Object.entries(part)) {
      const besideNull = key === "anyOf" || key === "oneOf" ? findBesideNull(value) : undefined;
      if (besideNull !== undefined) inner.push(besideNull, { nullable: true });
      else if (key === "allOf") inner.push(value);
      else add(key, value);
    }
    for (const each of inner.flat()) absorb(each);
  }

  absorb(schema);
  if (keywords.has("properties"))
    keywords.set("properties", Object.fromEntries(Array.from(properties, ([name, allOf]) => [name, { allOf }])));
  if (required.size > 0) keywords.set("required", [...required]);
  if (conflicts.length > 0) keywords.set("allOf", conflicts);
  return Object.fromEntries(keywords);
}

function findBesideNull(variants: Json): JsonObject | undefined {
  if (!Array.isArray(variants) || variants.length !== 2) return undefined;
  const [other, ...more] = variants.filter((variant) => !isDeepStrictEqual(variant, { type: "null" }));
  return more.length === 0 && isJsonObject(other) ? other : undefined;
}
