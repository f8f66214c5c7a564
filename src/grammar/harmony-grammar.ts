import { CONTROLS, type Control, type ControlIds, controlMarker } from "../../harmony/tokens.ts";
import { bodyRule } from "./body.ts";
import { literal } from "./ebnf/alphabet.ts";
import { freeText, type Rules, repeat, type Sequence, type Term } from "./ebnf/rules.ts";
import type { BodyRule, CallPlan, RoundGrammar, RoundPlan } from "./plan.ts";
import { RuleError } from "./refusal.ts";

/** What the header parser reads back unchanged as a tool's name. */
const RECIPIENT: RegExp = /^(?!(?:all|user)$)[\w-]+(?:[./][\w-]+)*$/;

/** How a remote engine spells each control byte, in order. */
export const HARMONY_SPELLINGS: readonly string[] = CONTROLS.map((it) =>
  it === "call" || it === "return" ? "" : controlMarker(it),
);

const controlChar = (control: Control): string => String.fromCharCode(CONTROLS.indexOf(control) + 1);
const marker = (control: Control): Term => literal(controlChar(control));
const channel = (name: string): Term => literal(controlChar("channel") + name);

/** The well-formed Harmony that may follow `<|start|>assistant` and that ends as `plan` says. */
export const harmonyGrammar = (plan: RoundPlan, controlIds: ControlIds): RoundGrammar => ({
  plan,
  layout: { kind: "harmony" },
  controls: listControls(controlIds),
});

/** For a round that begins inside its answer. It can only finish the answer, and cannot make a call. */
export const answerGrammar = (answer: BodyRule, controlIds: ControlIds): RoundGrammar => ({
  plan: { answer, calls: [] },
  layout: { kind: "answer" },
  controls: listControls(controlIds),
});

export function harmonyRule(rules: Rules, plan: RoundPlan): Term {
  const { answer, calls } = plan;
  const endings = calls.map((call) => callRule(rules, call));
  if (answer !== undefined) {
    const type = rules.optional(rules.optional(literal(" ")), marker("constrain"), literal("json"));
    endings.push([channel("final"), type, marker("message"), bodyRule(rules, answer), marker("return")]);
  }
  return rules.sequence(leadIn(rules, plan), rules.choice(endings));
}

export const answerRule = (rules: Rules, answer: BodyRule): Term =>
  rules.sequence(bodyRule(rules, answer), marker("return"));

const listControls = (controlIds: ControlIds): RoundGrammar["controls"] =>
  new Map(CONTROLS.map((control) => [controlIds[control], controlChar(control)]));

function leadIn(rules: Rules, { answer, isImmediate }: RoundPlan): Term {
  if (isImmediate) return rules.sequence();
  const rest = rules.sequence(marker("message"), freeText(rules), marker("end"), marker("start"), literal("assistant"));
  const analysis = rules.sequence(channel("analysis"), rest);
  const preamble = rules.sequence(channel("commentary"), rest);
  // Bounded, so that a model that would rather answer cannot put off the forced call for ever.
  if (answer === undefined)
    return rules.choice([[], [analysis], [preamble], [analysis, preamble], [preamble, analysis]]);
  // No preamble before a structured answer, since clients join all visible text before they parse it.
  return repeat(rules, answer.kind === "text" ? rules.choice([[analysis], [preamble]]) : analysis, 0, Infinity);
}

function callRule(rules: Rules, { recipient, body }: CallPlan): Sequence {
  if (!RECIPIENT.test(recipient))
    throw new RuleError(`a call cannot be addressed to ${JSON.stringify(recipient)}`, "Rename the tool.");
  const to = literal(` to=${recipient}`);
  const either = rules.choice([[channel("analysis")], [channel("commentary")]]);
  const word = rules.choice([[literal("json")], [literal("code")]]);
  const type = rules.choice([[], [literal(" "), word], [rules.optional(literal(" ")), marker("constrain"), word]]);
  const address = rules.choice([
    [to, either],
    [either, to],
  ]);
  return [address, type, marker("message"), bodyRule(rules, body), marker("call")];
}
