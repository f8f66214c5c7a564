import assert from "node:assert";
import { RuntimeError } from "../../errors.ts";
import { Rules, type Term } from "../ebnf/rules.ts";
import { answerRule, HARMONY_SPELLINGS, harmonyRule } from "../harmony-grammar.ts";
import { type RelaxedSchema, relaxSchema } from "../json/relax.ts";
import { type BodyRule, nameField, type RoundGrammar } from "../plan.ts";
import { reportAs } from "../refusal.ts";
import { TEMPLATE_SPELLINGS, templateRule } from "../template-grammar.ts";

/** `portable` is GBNF for a remote engine, without the stop token. */
export type Dialect = "xgrammar" | "portable";

export interface Translation {
  readonly text: string;
  /** The keywords of a lenient answer's schema that the text does not enforce. */
  readonly unenforced: readonly string[];
}

/** Throws a RuntimeError if the grammar cannot be enforced. This can take seconds. */
export function translateGrammar(grammar: RoundGrammar, dialect: Dialect = "xgrammar"): Translation {
  const { plan } = grammar;
  const { answer } = plan;
  if (answer?.kind !== "json" || !answer.isLenient) return { text: writeGrammar(grammar, dialect), unenforced: [] };
  const translateWith = ({ schema, unenforced }: RelaxedSchema): Translation => ({
    text: writeGrammar({ ...grammar, plan: { ...plan, answer: { ...answer, schema } } }, dialect),
    unenforced,
  });
  try {
    return translateWith({ schema: answer.schema, unenforced: [] });
  } catch (error) {
    if (!(error instanceof RuntimeError)) throw error;
    const relaxed = relaxSchema(answer.schema);
    // No keyword is to blame: the fault is a tool's, or no value satisfies the schema.
    if (relaxed.unenforced.length === 0) throw error;
    return translateWith(relaxed);
  }
}

function writeGrammar(grammar: RoundGrammar, dialect: Dialect): string {
  const { plan, layout } = grammar;
  assert(plan.answer !== undefined || plan.calls.length > 0, "A round needs some way to end.");
  return reportAs(nameField(plan), () => {
    const rules = new Rules();
    const start = startRule(rules, grammar);
    if (dialect === "xgrammar") return rules.toEbnf(start);
    return rules.toPortable(start, layout.kind === "template" ? TEMPLATE_SPELLINGS : HARMONY_SPELLINGS);
  });
}

function startRule(rules: Rules, { plan, layout }: RoundGrammar): Term {
  if (layout.kind === "template") return templateRule(rules, plan, layout);
  return layout.kind === "harmony" ? harmonyRule(rules, plan) : answerRule(rules, plan.answer as BodyRule);
}
