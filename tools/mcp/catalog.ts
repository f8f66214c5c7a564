import { createHash } from "node:crypto";
import type { Tool as Definition } from "@modelcontextprotocol/client";
import type { Listing, ToolFunction } from "../tool.ts";
import type { Redact } from "./server.ts";

export interface Catalog {
  readonly listing: Listing;
  /** By the name that the model uses. */
  readonly definitions: ReadonlyMap<string, Definition>;
}

const MAX_NAME_CHARACTERS: number = 128;
const HASH_CHARACTERS: number = 8;
/** Secrets are redacted only under these schema keywords. Redacting others would change the schema's meaning. */
const PROSE_KEYWORDS: ReadonlySet<string> = new Set(["description", "default"]);

const sanitize = (name: string): string => name.replace(/[^\w-]/gu, "_").slice(0, MAX_NAME_CHARACTERS) || "_";

function hashed(name: string): string {
  const hash = createHash("sha256").update(name).digest("hex").slice(0, HASH_CHARACTERS);
  return `${sanitize(name).slice(0, MAX_NAME_CHARACTERS - HASH_CHARACTERS - 1)}_${hash}`;
}

/** Valid names are kept. Clashes get a hash and not a counter, so names do not depend on the list's order. */
function byCallableName(definitions: readonly Definition[]): Map<string, Definition> {
  const distinct = new Map(definitions.map((definition) => [definition.name, definition]));
  const claims = new Map<string, number>();
  for (const name of distinct.keys()) claims.set(sanitize(name), (claims.get(sanitize(name)) ?? 0) + 1);

  const named = new Map<string, Definition>();
  for (const [original, definition] of distinct) {
    let name = sanitize(original);
    if (name !== original && claims.get(name) !== 1) {
      name = hashed(original);
      while (claims.has(name) || named.has(name)) name = hashed(name);
    }
    named.set(name, definition);
  }
  return named;
}

export function buildCatalog(tools: readonly Definition[], instructions: string | undefined, hide: Redact): Catalog {
  const definitions = byCallableName(tools);
  const hideProse = (key: string, value: unknown): unknown =>
    typeof value === "string" && PROSE_KEYWORDS.has(key) ? hide(value) : value;
  const functions = [...definitions].map(
    ([name, { description, inputSchema, annotations }]): ToolFunction => ({
      name,
      description: description && hide(description),
      parameters: JSON.parse(JSON.stringify(inputSchema, hideProse)),
      isReadOnly: annotations?.readOnlyHint === true,
    }),
  );
  return { listing: { description: instructions && hide(instructions), functions }, definitions };
}
