import assert from "node:assert";
import { bodyRule, wholeParam } from "./body.ts";
import { literal } from "./ebnf/alphabet.ts";
import { textWithout } from "./ebnf/free-text.ts";
import { repeat } from "./ebnf/repeat.ts";
import { Rules, type Sequence, type Term } from "./ebnf/rules.ts";
import { anyString, bracketed, colon, comma } from "./json/syntax.ts";
import type { BodyRule, CallPlan, RoundGrammar, RoundPlan } from "./plan.ts";
import { blaming, Refusal } from "./refusal.ts";

export interface TemplateVocabulary {
  readonly markers: ReadonlyMap<string, number>;
  readonly stopIds: readonly number[];
}

const TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"] as const;
type Tag = (typeof TAGS)[number];

const characterOf = (tag: Tag): string => String.fromCharCode(TAGS.indexOf(tag) + 1);
const STOP: string = String.fromCharCode(TAGS.length + 1);

/** What a chat-template model may write so as to end as `plan` says. With `isThinking`, `<think>` is already open. */
export function templateGrammar(plan: RoundPlan, vocabulary: TemplateVocabulary, isThinking: boolean): RoundGrammar {
  const { answer, calls } = plan;
  assert(answer !== undefined || calls.length > 0, "A round needs some way to end.");
  const { markers, stopIds } = vocabulary;
  const rules = new Rules();
  // The reader takes a tag that is spelt out even where the vocabulary has a token for it.
  const tag = (name: Tag): Term =>
    rules.choice([[literal(name)], ...(markers.has(name) ? [[literal(characterOf(name))]] : [])]);

  const ebnf = blaming(wholeParam(plan), () => {
    const blank = repeat(rules, String.raw`[ \n]`, 0, 2);
    const thought = [textWithout(rules, ["</think>"]), tag("</think>")];
    const thinking = isThinking ? rules.sequence(...thought) : rules.optional(blank, tag("<think>"), ...thought);
    const calling = rules.choice(calls.map((it) => [callOf(rules, it)]));
    const call = [tag("<tool_call>"), blank, calling, blank, tag("</tool_call>")];
    const endings: Sequence =
      answer?.kind === "text"
        ? [textWithout(rules, ["<think>", "<tool_call>"]), rules.optional(...call)]
        : [blank, rules.choice(answer === undefined ? [call] : [call, [jsonBody(rules, answer), blank]])];
    return rules.toEbnf(rules.sequence(thinking, ...endings, literal(STOP)));
  });

  const controls = new Map(stopIds.map((id) => [id, STOP]));
  for (const name of TAGS) {
    const id = markers.get(name);
    if (id !== undefined) controls.set(id, characterOf(name));
  }
  return { ebnf, controls };
}

function jsonBody(rules: Rules, body: Exclude<BodyRule, { kind: "text" }>): Term {
  if (body.kind === "json") return bodyRule(rules, body);
  return blaming(body.param, () => {
    const remedy = "Use a JSON Schema, or a Harmony model.";
    throw new Refusal(`a ${body.kind} grammar is not supported with this model's chat template`, remedy);
  });
}

function callOf(rules: Rules, { kind, name, body }: CallPlan): Term {
  const text = (value: string): Term => literal(JSON.stringify(value));
  const object = (...members: Sequence): Term => bracketed(rules, "{}", rules.sequence(...members), false);
  const values =
    body.kind === "text"
      ? object(text(kind === "builtin" ? "code" : "input"), colon(rules), anyString(rules))
      : jsonBody(rules, body);
  return object(text("name"), colon(rules), text(name), comma(rules), text("arguments"), colon(rules), values);
}
