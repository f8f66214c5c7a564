import { bodyRule } from "./body.ts";
import { literal } from "./ebnf/alphabet.ts";
import { type Rules, repeat, type Sequence, type Term, textWithout } from "./ebnf/rules.ts";
import { anyString, bracketed, colon, comma, QUOTE } from "./json/syntax.ts";
import type { CallPlan, RoundGrammar, RoundPlan, TemplateLayout, Thinking } from "./plan.ts";

export interface TemplateVocabulary {
  readonly markers: ReadonlyMap<string, number>;
  readonly stopIds: readonly number[];
  /** What the model's dialect puts around a call's JSON object. */
  readonly brackets?: readonly [open: string, close: string];
}

const TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"] as const;
type Tag = (typeof TAGS)[number];

const tagCharacter = (tag: Tag): string => String.fromCharCode(TAGS.indexOf(tag) + 1);
const STOP: string = String.fromCharCode(TAGS.length + 1);

/** How a remote engine spells each control byte, in order. */
export const TEMPLATE_SPELLINGS: readonly string[] = [...TAGS, ""];

/** What a chat-template model may write so as to end as `plan` says. */
export function templateGrammar(plan: RoundPlan, vocabulary: TemplateVocabulary, thinking: Thinking): RoundGrammar {
  const { markers, stopIds, brackets = ["", ""] } = vocabulary;
  const controls = new Map(stopIds.map((id) => [id, STOP]));
  for (const name of TAGS) {
    const id = markers.get(name);
    if (id !== undefined) controls.set(id, tagCharacter(name));
  }
  const tagTokens = TAGS.filter((name) => markers.has(name));
  return { plan, layout: { kind: "template", thinking, tagTokens, brackets }, controls };
}

export function templateRule(rules: Rules, { answer, calls, isImmediate }: RoundPlan, layout: TemplateLayout): Term {
  const { thinking, tagTokens, brackets } = layout;
  const [open, close] = brackets;
  // The output parser accepts a tag written as text even where the vocabulary has a token for it.
  const tag = (name: Tag): Term =>
    rules.choice([[literal(name)], ...(tagTokens.includes(name) ? [[literal(tagCharacter(name))]] : [])]);

  const blank = repeat(rules, String.raw`[ \n]`, 0, 2);
  const thought = [textWithout(rules, ["</think>"]), tag("</think>")];
  // When forced to write "<", a model that knows neither tag might open a `<think>` that it cannot close.
  const mayOpen = !isImmediate && (thinking === "known" || answer !== undefined);
  const leadIn = thinking === "open" ? thought : mayOpen ? [rules.optional(blank, tag("<think>"), ...thought)] : [];
  // If a function has a built-in tool's name, the output parser gives the call to the function.
  const named = [...new Map(calls.map((it) => [it.name, it])).values()];
  const calling = rules.choice(named.map((it) => [callRule(rules, it)]));
  const body = open === "" ? [calling] : [literal(open), blank, calling, blank, literal(close)];
  const call = [tag("<tool_call>"), blank, ...body, blank, tag("</tool_call>")];
  const endings: Sequence =
    answer?.kind === "text"
      ? [textWithout(rules, ["<think>", "<tool_call>"]), rules.optional(...call)]
      : [blank, rules.choice(answer === undefined ? [call] : [call, [bodyRule(rules, answer), blank]])];
  return rules.sequence(...leadIn, ...endings, literal(STOP));
}

function callRule(rules: Rules, { kind, name, body }: CallPlan): Term {
  const text = (value: string): Term => literal(JSON.stringify(value));
  const object = (...members: Sequence): Term => bracketed(rules, "{}", rules.sequence(...members), false);
  // A template's tools all take JSON, so text is the value of one property.
  const string = (): Sequence =>
    body.kind === "text" ? [anyString(rules)] : [QUOTE, bodyRule(rules, body, "escaped"), QUOTE];
  const values =
    body.kind === "json"
      ? bodyRule(rules, body)
      : object(text(kind === "builtin" ? "code" : "input"), colon(rules), ...string());
  return object(text("name"), colon(rules), text(name), comma(rules), text("arguments"), colon(rules), values);
}
