import type { Json } from "../harmony/message.ts";

/** `JSON.parse` accepts any depth, but code that walks or serializes the result would overflow the stack. */
export const MAX_JSON_DEPTH: number = 512;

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

function findStringEnd(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - backslashes - 1] === "\\") backslashes += 1;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}
