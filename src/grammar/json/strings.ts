import { automatonRule } from "../ebnf/automaton-rules.ts";
import type { Rules, Term } from "../ebnf/rules.ts";
import { inJson } from "../ebnf/spelling.ts";
import { type Budget, TooLarge } from "../refusal.ts";
import { type Automaton, anyText, intersect, MAX_STATES, withLength } from "../regex/automaton.ts";
import { regexAutomaton } from "../regex/regex.ts";
import { FORMATS, UNSUPPORTED_FORMATS } from "./formats.ts";
import { type Branch, having, inKeywords, keywordError, readLimits, type Schema, unsatisfiable } from "./schema.ts";
import { anyString, countedString, QUOTE } from "./syntax.ts";

const KEYWORDS: readonly string[] = ["pattern", "format", "minLength", "maxLength"];
/** A `maxLength` is never lowered below this to make a pattern fit. */
const MIN_LOWERED_LENGTH: number = 64;

interface Shape {
  readonly schema: Schema;
  readonly keyword: "format" | "pattern";
  readonly source: string;
  readonly extent: "whole" | "anywhere";
}

function readShapes(branch: Branch, known: typeof FORMATS = FORMATS): Shape[] {
  const formats = having(branch, "format").flatMap((schema): Shape[] => {
    const name = String(schema.keywords.format);
    if (UNSUPPORTED_FORMATS.has(name)) throw keywordError([schema], ["format"], `is ${name}, which is not supported`);
    const source = known.get(name);
    return source === undefined ? [] : [{ schema, keyword: "format", source, extent: "whole" }];
  });
  const patterns = having(branch, "pattern").map(
    (it): Shape => ({ schema: it, keyword: "pattern", source: String(it.keywords.pattern), extent: "anywhere" }),
  );
  return [...formats, ...patterns];
}

/** The texts that have the patterns and formats of `branch`, at any length. */
export const shapeAutomaton = (branch: Branch, budget: Budget, known: typeof FORMATS = FORMATS): Automaton =>
  readShapes(branch, known).reduce(
    (sofar, { schema, keyword, source, extent }) =>
      inKeywords([schema], [keyword], () => intersect(sofar, regexAutomaton(source, extent, budget), budget)),
    anyText(),
  );

/** A length limit multiplies a pattern's states. If they get too many, the limit is lowered, which is still valid. */
export function stringAutomaton(branch: Branch, budget: Budget): Automaton {
  const shape = shapeAutomaton(branch, budget);
  const { min, max } = readLimits(branch, "Length");
  return inKeywords(branch, KEYWORDS, () => {
    for (let limit = max; ; ) {
      try {
        return withLength(shape, min, limit, budget);
      } catch (error) {
        limit = Math.floor(Math.min(limit, MAX_STATES) * 0.7);
        if (!(error instanceof TooLarge) || limit < Math.max(min, MIN_LOWERED_LENGTH)) throw error;
      }
    }
  });
}

export const quoted = (rules: Rules, automaton: Automaton): Term =>
  rules.sequence(QUOTE, automatonRule(rules, automaton, inJson, [QUOTE]));

export function stringRule(rules: Rules, branch: Branch): Term {
  const shapes = readShapes(branch).map(({ source, extent }) => [source, extent]);
  const { min, max } = readLimits(branch, "Length");
  if (min > max) return rules.never(unsatisfiable(branch, ["minLength", "maxLength"]));
  return rules.once(`string ${JSON.stringify(shapes)} ${min} ${max}`, () => {
    if (shapes.length === 0) return min === 0 && max === Infinity ? anyString(rules) : countedString(rules, min, max);
    const automaton = stringAutomaton(branch, rules.budget);
    if (automaton.length === 0) return rules.never(unsatisfiable(branch, KEYWORDS));
    return inKeywords(branch, KEYWORDS, () => quoted(rules, automaton));
  });
}
