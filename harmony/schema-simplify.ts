import { unescape as unescapeUrl } from "node:querystring";
import { isJsonObject, type Json, type JsonObject } from "./message.ts";

/** `$ref`s can expand without end. Past these limits a reference is not inlined, and renders as `any`. */
const MAX_INLINED_CHARACTERS: number = 500_000;
const MAX_REFERENCE_DEPTH: number = 16;
const MAX_INLINED_LEVEL: number = 32;

/** The inlining budget that all schemas of one prompt share. It is several times the size of a context. */
export const newInlineBudget = (): { characters: number } => ({ characters: 8 * MAX_INLINED_CHARACTERS });

/**
 * Harmony shows `$ref`, `anyOf`, `allOf` and `const` as `any`, and zod and pydantic emit them all the time.
 * This restates them in the keywords that Harmony does show. The result is for the prompt, not for validation.
 */
export function simplifySchema(root: JsonObject, allowance: { characters: number } = newInlineBudget()): JsonObject {
  let inlinedCharacters = 0;

  function simplify(node: Json, references: readonly string[], level: number): Json {
    if (!isJsonObject(node)) return node;
    const { $ref, allOf, ...own } = node;

    if (typeof $ref === "string") {
      const target = resolvePointer(root, $ref);
      const hasRoom = inlinedCharacters < MAX_INLINED_CHARACTERS && allowance.characters > 0;
      const isBounded = hasRoom && references.length < MAX_REFERENCE_DEPTH && level < MAX_INLINED_LEVEL;
      if (isJsonObject(target) && isBounded && !references.includes($ref)) {
        const { length } = JSON.stringify(target);
        inlinedCharacters += length;
        allowance.characters -= length;
        return simplify({ ...target, ...own }, [...references, $ref], level);
      }
    }
    if (Array.isArray(allOf) && allOf.length === 1 && isJsonObject(allOf[0])) {
      return simplify({ ...allOf[0], ...own }, references, level);
    }

    const result: Record<string, Json> = { ...own };
    const variants = own.oneOf ?? own.anyOf;
    if (Array.isArray(variants) && own.properties === undefined) {
      const nonNull = variants.filter((variant) => !(isJsonObject(variant) && variant.type === "null"));
      if (nonNull.length === 1 && variants.length > 1 && isJsonObject(nonNull[0])) {
        const { anyOf: _anyOf, oneOf: _oneOf, ...rest } = own;
        return simplify({ ...nonNull[0], ...rest, nullable: true }, references, level);
      }
      result.oneOf = variants.map((variant) => simplify(variant, references, level + 1));
    }
    if (own.const !== undefined) result.enum = [own.const];
    if (own.type === "null") result.type = ["null"];
    if (own.type === undefined && Array.isArray(result.enum) && result.enum.every((item) => typeof item === "string")) {
      result.type = "string";
    }
    if (own.items !== undefined) result.items = simplify(own.items, references, level + 1);
    if (isJsonObject(own.properties)) {
      const entries = Object.entries(own.properties).map(([key, value]) => [
        key,
        simplify(value, references, level + 1),
      ]);
      result.properties = Object.fromEntries(entries);
    }
    return result;
  }

  const simplified = simplify(root, [], 0);
  return isJsonObject(simplified) ? simplified : root;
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
