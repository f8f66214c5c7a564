/** For a schema that is not strict: leaves out the keywords that cannot be enforced, so that the rest can be. */
import type { Json, JsonObject } from "../../../harmony/message.ts";
import { Rules } from "../ebnf/rules.ts";
import { type KeywordPlace, MAX_STEPS, RuleError } from "../refusal.ts";
import { schemaRule } from "./schema-rule.ts";

export interface RelaxedSchema {
  /** It allows all that the original does. */
  readonly schema: JsonObject;
  /** Such as `uniqueItems at #/properties/tags`. */
  readonly unenforced: readonly string[];
}

/** Each attempt finds one culprit. */
const MAX_STEPS_OF_ALL_ATTEMPTS: number = 2 * MAX_STEPS;

/** The last resort, when the error is not of any one keyword. */
const keepOnlyType = ({ type }: JsonObject): RelaxedSchema =>
  typeof type === "string"
    ? { schema: { type }, unenforced: ["all but type at #"] }
    : { schema: {}, unenforced: ["all at #"] };

export function relaxSchema(original: JsonObject): RelaxedSchema {
  const schema = structuredClone(original);
  const readingSteps = JSON.stringify(schema).length >> 3;
  const unenforced: string[] = [];
  for (let steps = 0; steps < MAX_STEPS_OF_ALL_ATTEMPTS; ) {
    const rules = new Rules();
    const error = findError(rules, schema);
    if (error === undefined) return { schema, unenforced };
    const removed = error.culprits.filter((culprit) => removeKeyword(schema, culprit));
    if (removed.length === 0) break;
    unenforced.push(...removed.map(({ keyword, path }) => `${keyword} at ${path}`));
    steps += rules.budget.spentSteps + readingSteps;
  }
  return keepOnlyType(original);
}

function findError(rules: Rules, schema: JsonObject): RuleError | undefined {
  try {
    schemaRule(rules, schema);
    return undefined;
  } catch (error) {
    if (error instanceof RuleError) return error;
    throw error;
  }
}

/** False if the keyword is not there, as when the translator added it. */
function removeKeyword(document: JsonObject, { keyword, path }: KeywordPlace): boolean {
  let node: Json | undefined = document;
  for (const step of path.split("/").slice(1))
    node = (node as JsonObject | undefined)?.[step.replaceAll("~1", "/").replaceAll("~0", "~")];
  const keywords = Object(node) as Record<string, Json>;
  const value = keywords[keyword];
  if (value === undefined) return false;
  delete keywords[keyword];
  if (keyword === "oneOf") keywords.anyOf ??= value;
  // The keys that matched a pattern would now count as additional.
  if (keyword === "patternProperties") keywords.additionalProperties = true;
  return true;
}

const MAX_REPORTED: number = 20;
const MAX_REPORTED_LENGTH: number = 200;

/** As a header's value. A path holds the client's own names, so it is escaped as a URL's fragment is. */
export function formatUnenforced(unenforced: readonly string[]): string {
  const escapeText = (text: string): string =>
    text.replace(/[^\w #$./~-]/gu, (it) => Buffer.from(it).toString("hex").toUpperCase().replace(/../g, "%$&"));
  const shown = unenforced.slice(0, MAX_REPORTED).map((it) => escapeText(it).slice(0, MAX_REPORTED_LENGTH));
  const more = unenforced.length - shown.length;
  return [...shown, ...(more > 0 ? [`${more} more`] : [])].join(", ");
}
