import { literal } from "../ebnf/alphabet.ts";
import { type Escaping, textRule } from "../ebnf/automaton-rules.ts";
import { type Rules, repeat, type Sequence, type Term } from "../ebnf/rules.ts";
import { inContext, RuleError, TooLarge } from "../refusal.ts";
import { buildDfa, exactText, type Pattern } from "../regex/pattern.ts";
import { parseRegex } from "../regex/regex.ts";
import { type Expression, LarkGrammar } from "./parser.ts";

const MAX_SOURCE_LENGTH: number = 200_000;
const MAX_DEPTH: number = 500;

const isTerminal = (name: string): boolean => /^_*[A-Z]/.test(name);

/** Terminals become automata, and rules become rules. There is no lexer, so a terminal need not match greedily. */
export function larkRule(rules: Rules, source: string, writing: Escaping): Term {
  if (source.length > MAX_SOURCE_LENGTH) throw new TooLarge();
  const { budget } = rules;
  const { definitions, ignored } = new LarkGrammar(source);
  const names = new Map([...definitions.keys()].filter((it) => !isTerminal(it)).map((it) => [it, rules.declare()]));

  function undefinedName(name: string, line: number): never {
    throw new RuleError(`${name} on line ${line} is not defined`, "Define or import it.");
  }

  function toPattern(expression: Expression, depth: number): Pattern {
    budget.spend(10);
    switch (expression.kind) {
      case "text":
        budget.spend(expression.text.length);
        return exactText(expression.text);
      case "regex": {
        const { source, flags, line } = expression;
        budget.spend(source.length);
        return inContext(`the regular expression on line ${line}`, () => parseRegex(source, flags, budget));
      }
      case "repeat":
        return { ...expression, part: toPattern(expression.part, depth + 1) };
      case "name": {
        const { name, line } = expression;
        if (names.has(name)) throw new RuleError(`a terminal uses the rule ${name} on line ${line}`, "Correct it.");
        if (depth > MAX_DEPTH) throw new RuleError(`the terminal ${name} is recursive`, "Make it a rule.");
        return toPattern(definitions.get(name) ?? undefinedName(name, line), depth + 1);
      }
      default:
        return { kind: expression.kind, parts: expression.parts.map((part) => toPattern(part, depth + 1)) };
    }
  }

  function terminal(expression: Expression): Term {
    if (expression.kind === "text" && /^[ -~]+$/.test(expression.text))
      return literal(writing === "raw" ? expression.text : JSON.stringify(expression.text).slice(1, -1));
    const pattern = toPattern(expression, 0);
    return rules.once(`${writing} ${JSON.stringify(pattern)}`, () =>
      textRule(rules, buildDfa(pattern, budget), writing),
    );
  }

  const skipped =
    ignored.length === 0 ? [] : [repeat(rules, terminal({ kind: "choice", parts: ignored }), 0, Infinity)];

  // Inlined, since each step checks the tokens that run past a rule's end: half the vocabulary for a rule of " ".
  function toChoices(expression: Expression): Sequence[] {
    return expression.kind === "choice" ? expression.parts.flatMap(toChoices) : [toTerms(expression)];
  }

  function toTerms(expression: Expression): Sequence {
    if (expression.kind === "sequence") return expression.parts.flatMap(toTerms);
    if (expression.kind === "choice") {
      const choices = toChoices(expression);
      return choices.length === 1 ? choices.flat() : [rules.choice(choices)];
    }
    if (expression.kind === "repeat")
      return [repeat(rules, rules.choice(toChoices(expression.part)), expression.min, expression.max)];
    const rule = expression.kind === "name" ? names.get(expression.name) : undefined;
    return rule === undefined ? [...skipped, terminal(expression)] : [rule];
  }

  for (const [name, rule] of names) rules.define(rule, toChoices(definitions.get(name) as Expression));
  const start = names.get("start");
  if (start === undefined) throw new RuleError("the grammar has no rule named start", "Add one.");
  return rules.sequence(start, ...skipped);
}
