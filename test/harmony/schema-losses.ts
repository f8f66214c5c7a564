import { simplifySchema } from "../../harmony/schema-simplify.ts";
import { renderType } from "../../harmony/schema-types.ts";

export const showSchema = (schema) => renderType(simplifySchema(schema), "");

/** These say nothing of a value, or are shown as TypeScript's own syntax. */
const UNSPELT = new Set(["$schema", "$id", "$defs", "definitions", "type", "nullable"]);

/** Every property name, string and number that a schema holds or refers to. It knows nothing of how they are shown. */
export function listFacts(root) {
  const followed = new Set();
  const leaves = (value) =>
    typeof value === "object" && value !== null ? Object.values(value).flatMap(leaves) : [value];
  function visit(node) {
    if (typeof node !== "object" || node === null) return [node];
    return Object.entries(node).flatMap(([key, value]) => {
      if (UNSPELT.has(key)) return [];
      if (["enum", "const", "default", "examples"].includes(key)) return leaves(value);
      if (key === "properties" || key === "patternProperties")
        return [...Object.keys(value), ...Object.values(value).flatMap(visit)];
      if (key !== "$ref") return visit(value);
      if (followed.size === followed.add(value).size) return [];
      const steps = value.split("/").slice(1);
      return visit(steps.reduce((parent, step) => parent[step], root));
    });
  }
  return visit(root).filter((fact) => typeof fact === "string" || typeof fact === "number");
}

/** A fact may be written as it is, or as JSON. */
export const findLosses = (schema, text) =>
  listFacts(schema).filter((fact) => !text.includes(fact) && !text.includes(JSON.stringify(fact)));
