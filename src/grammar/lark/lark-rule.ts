import { literal } from "../ebnf/alphabet.ts";
import { textRule, type Writing } from "../ebnf/automaton-rules.ts";
import { repeat } from "../ebnf/repeat.ts";
import type { Rules, Sequence, Term } from "../ebnf/rules.ts";
import { Refusal, TooLarge, within } from "../refusal.ts";
import { automatonOf, exactText, type Pattern } from "../regex/pattern.ts";
import { patternOf } from "../regex/regex.ts";
import { type Expression, LarkGrammar } from "./parser.ts";

const MAX_SOURCE_LENGTH: number = 200_000;
const MAX_DEPTH: number = 500;

const isTerminal = (name: string): boolean => /^_*[A-Z]/.test(name);

/** Terminals become automata, and rules become rules. There is no lexer, so a terminal need not match greedily. */
export function larkRule(rules: Rules, source: string, writing: Writing): Term {
  if (source.length > MAX_SOURCE_LENGTH) throw new TooLarge();
  const { budget } = rules;
  const { definitions, ignored } = new LarkGrammar(source);
  const names = new Map([...definitions.keys()].filter((it) => !isTerminal(it)).map((it) => [it, rules.declare()]));

  function undefinedName(name: string, line: number): never {
    throw new Refusal(`${name} on line ${line} is not defined`, "Define or import it.");
  }

  function regular(expression: Expression, depth: number): Pattern {
    budget.spend(10);
    switch (expression.kind) {
      case "text":
        budget.spend(expression.text.length);
        return exactText(expression.text);
      case "regex": {
        const { source, flags, line } = expression;
        budget.spend(source.length);
        return within(`the regular expression on line ${line}`, () => patternOf(source, flags, budget));
      }
      case "repeat":
        return { ...expression, part: regular(expression.part, depth + 1) };
      case "name": {
        const { name, line } = expression;
        if (names.has(name)) throw new Refusal(`a terminal uses the rule ${name} on line ${line}`, "Correct it.");
        if (depth > MAX_DEPTH) throw new Refusal(`the terminal ${name} is recursive`, "Make it a rule.");
        return regular(definitions.get(name) ?? undefinedName(name, line), depth + 1);
      }
      default:
        return { kind: expression.kind, parts: expression.parts.map((part) => regular(part, depth + 1)) };
    }
  }

  function terminal(expression: Expression): Term {
    if (expression.kind === "text" && /^[ -~]+$/.test(expression.text))
      return literal(writing === "raw" ? expression.text : JSON.stringify(expression.text).slice(1, -1));
    const pattern = regular(expression, 0);
    return rules.once(`${writing} ${JSON.stringify(pattern)}`, () =>
      textRule(rules, automatonOf(pattern, budget), writing),
    );
  }

  const skipped =
    ignored.length === 0 ? [] : [repeat(rules, terminal({ kind: "choice", parts: ignored }), 0, Infinity)];

  // Inlined, since each step checks the tokens that run past a rule's end: half the vocabulary for a rule of " ".
  function choicesOf(expression: Expression): Sequence[] {
    return expression.kind === "choice" ? expression.parts.flatMap(choicesOf) : [termsOf(expression)];
  }

  function termsOf(expression: Expression): Sequence {
    if (expression.kind === "sequence") return expression.parts.flatMap(termsOf);
    if (expression.kind === "choice") {
      const choices = choicesOf(expression);
      return choices.length === 1 ? choices.flat() : [rules.choice(choices)];
    }
    if (expression.kind === "repeat")
      return [repeat(rules, rules.choice(choicesOf(expression.part)), expression.min, expression.max)];
    const rule = expression.kind === "name" ? names.get(expression.name) : undefined;
    return rule === undefined ? [...skipped, terminal(expression)] : [rule];
  }

  for (const [name, rule] of names) rules.define(rule, choicesOf(definitions.get(name) as Expression));
  const start = names.get("start");
  if (start === undefined) throw new Refusal("the grammar has no rule named start", "Add one.");
  return rules.sequence(start, ...skipped);
}
