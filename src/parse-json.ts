import type { Json, JsonObject } from "../harmony/message.ts";

/** `JSON.parse` accepts any depth, but code that walks or serializes the result would overflow the stack. */
export const MAX_JSON_DEPTH: number = 512;

const QUOTE: number = 0x22;
const BACKSLASH: number = 0x5c;

/** Undefined for text that is not JSON, or is nested deeper than `MAX_JSON_DEPTH`. */
export function parseJson(text: string): Json | undefined {
  if (text.length > 2 * MAX_JSON_DEPTH && measureJson(text).depth > MAX_JSON_DEPTH) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Measures JSON text without parsing it. `parts` counts its objects, arrays, keys and strings. */
export function measureJson(text: string): { depth: number; parts: number } {
  let [level, depth, parts] = [0, 0, 0];
  for (let at = 0; at < text.length; at += 1) {
    const character = text[at];
    if (character === '"') {
      at = findStringEnd(text, at);
      parts += 1;
    } else if (character === "{" || character === "[") {
      depth = Math.max(depth, ++level);
      parts += 1;
    } else if (character === "}" || character === "]") level -= 1;
  }
  return { depth, parts };
}

/** The position of the quote that closes the string at `start`. It is `limit` if none comes before that. */
export function findStringEnd(text: string, start: number, limit: number = text.length): number {
  const quoteAt = text.indexOf('"', start + 1);
  if (quoteAt >= 0 && text[quoteAt - 1] !== "\\") return Math.min(quoteAt, limit);
  for (let at = start + 1; at < limit; at += 1) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) return at;
    if (code === BACKSLASH) at += 1;
  }
  return limit;
}

/** Counts a parsed value's values, the objects among them, and the characters of its keys and strings. It stops once past `maxValues`. */
export function weighJson(root: unknown, maxValues: number): Record<"values" | "objects" | "characters", number> {
  let [values, objects, characters] = [0, 0, 0];
  function visit(value: unknown): boolean {
    if (++values > maxValues) return false;
    if (typeof value === "string") characters += value.length;
    if (typeof value !== "object" || value === null) return true;
    if (Array.isArray(value)) return value.every(visit);
    objects += 1;
    return Object.keys(value).every((key) => {
      characters += key.length;
      return visit((value as JsonObject)[key]);
    });
  }
  visit(root);
  return { values, objects, characters };
}
