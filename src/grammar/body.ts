import { type Escaping, textRule } from "./ebnf/automaton-rules.ts";
import { freeText, type Rules, type Term } from "./ebnf/rules.ts";
import { schemaRule } from "./json/schema-rule.ts";
import { larkRule } from "./lark/lark-rule.ts";
import type { BodyRule } from "./plan.ts";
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
