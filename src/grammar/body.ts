import assert from "node:assert";
import { type Escaping, textRule } from "./ebnf/automaton-rules.ts";
import { freeText, Rules, type Term } from "./ebnf/rules.ts";
import { schemaRule } from "./json/schema-rule.ts";
import { larkRule } from "./lark/lark-rule.ts";
import type { BodyRule, RoundGrammar, RoundPlan } from "./plan.ts";
import { RuleError, reportAs } from "./refusal.ts";
import { regexAutomaton } from "./regex/regex.ts";

/** Matches only bodies that obey `body`. Throws a RuntimeError if that cannot be promised, or if there are none. */
export function bodyRule(rules: Rules, body: BodyRule, writing: Escaping = "raw"): Term {
  if (body.kind === "text") return freeText(rules);
  return reportAs(body.param, () => {
    const term = translate(rules, body, writing);
    const endless = body.kind === "json" ? 'a required "$ref" recurses without end' : "its rules recurse without end";
    const obstacle = rules.obstacleTo(term, endless);
    if (obstacle !== undefined) throw new RuleError(obstacle, "Change it so that some output is valid.");
    return term;
  });
}

function translate(rules: Rules, body: Exclude<BodyRule, { kind: "text" }>, writing: Escaping): Term {
  if (body.kind === "json") return schemaRule(rules, body.schema);
  if (body.kind === "lark") return larkRule(rules, body.source, writing);
  return textRule(rules, regexAutomaton(body.source, "whole", rules.budget), writing);
}

/** Serializes the grammar that `build` makes for `plan`. `spellings` are those of the control bytes, in order. */
export function roundGrammar(
  { answer, calls }: RoundPlan,
  controls: RoundGrammar["controls"],
  spellings: readonly string[],
  build: (rules: Rules) => Term,
): RoundGrammar {
  assert(answer !== undefined || calls.length > 0, "A round needs some way to end.");
  // The request field to name in an error that belongs to no single body rule.
  const param = calls.length === 0 && answer !== undefined && answer.kind !== "text" ? answer.param : "tools";
  const rules = new Rules();
  return reportAs(param, () => {
    const start = build(rules);
    const portable = (): string => reportAs(param, () => rules.toPortable(start, spellings));
    return { param, controls, ebnf: rules.toEbnf(start), portable };
  });
}
