import assert from "node:assert";
import { CONTROLS, type Control, type ControlIds, controlMarker } from "../../harmony/tokens.ts";
import { bodyRule, fallbackParam, grammarTexts } from "./body.ts";
import { literal } from "./ebnf/alphabet.ts";
import { freeText } from "./ebnf/free-text.ts";
import { repeat } from "./ebnf/repeat.ts";
import type { Rules, Sequence, Term } from "./ebnf/rules.ts";
import type { BodyRule, CallPlan, RoundGrammar, RoundPlan } from "./plan.ts";
import { RuleError } from "./refusal.ts";

/** What the header parser reads back unchanged as a tool's name. */
const RECIPIENT: RegExp = /^(?!(?:all|user)$)[\w-]+(?:[./][\w-]+)*$/;

const SPELLINGS: readonly string[] = CONTROLS.map((it) => (it === "call" || it === "return" ? "" : controlMarker(it)));

const controlChar = (control: Control): string => String.fromCharCode(CONTROLS.indexOf(control) + 1);
const marker = (control: Control): Term => literal(controlChar(control));
const channel = (name: string): Term => literal(controlChar("channel") + name);

/** The well-formed Harmony that may follow `<|start|>assistant` and that ends as `plan` says. */
export function harmonyGrammar(plan: RoundPlan, controlIds: ControlIds): RoundGrammar {
  const { answer, calls } = plan;
  assert(answer !== undefined || calls.length > 0, "A round needs some way to end.");
  const texts = grammarTexts(fallbackParam(plan), SPELLINGS, (rules) => {
    const endings = calls.map((call) => callRule(rules, call));
    if (answer !== undefined) {
      const type = rules.optional(rules.optional(literal(" ")), marker("constrain"), literal("json"));
      endings.push([channel("final"), type, marker("message"), bodyRule(rules, answer), marker("return")]);
    }
    return rules.sequence(leadIn(rules, plan), rules.choice(endings));
  });
  return withControls(texts, controlIds);
}

/** For a round that begins inside its answer. It can only finish the answer, and cannot make a call. */
export function answerGrammar(answer: BodyRule, controlIds: ControlIds): RoundGrammar {
  const build = (rules: Rules): Term => rules.sequence(bodyRule(rules, answer), marker("return"));
  return withControls(grammarTexts(fallbackParam({ answer, calls: [] }), SPELLINGS, build), controlIds);
}

const withControls = (texts: Omit<RoundGrammar, "controls">, controlIds: ControlIds): RoundGrammar => ({
  ...texts,
  controls: new Map(CONTROLS.map((control) => [controlIds[control], controlChar(control)])),
});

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
