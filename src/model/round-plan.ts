import type { FunctionTool } from "../../harmony/message.ts";
import type { BodyRule, CallPlan, RoundPlan } from "../grammar/plan.ts";
import { listStandIns } from "./coding/stand-ins.ts";
import {
  type Callee,
  type Conversation,
  type FollowUp,
  flatName,
  isPython,
  listCallees,
  takesJson,
  toRecipient,
} from "./conversation.ts";

const TEXT: BodyRule = { kind: "text" };
const ANY_OBJECT: BodyRule = { kind: "json", schema: { type: "object" }, param: "tools" };

/** How a round may end. Undefined when the request asks for no constraint, and the model is left alone. */
export function planRound(conversation: Conversation, round: "first" | "later"): RoundPlan | undefined {
  const { functions, responseFormat, allowed } = conversation;
  const forced = round === "first" ? conversation.forced : undefined;
  const named = forced ?? allowed;
  const callable = named && new Set(named);
  if (callable === undefined && responseFormat === undefined && !functions.some((tool) => tool.rule)) return undefined;

  const rules = new Map<Callee, BodyRule | undefined>(functions.map((tool) => [tool, tool.rule]));
  const calls = listCallees(conversation).map(
    (callee): CallPlan => ({
      kind: isPython(callee) ? "builtin" : "function",
      recipient: toRecipient(callee),
      name: flatName(callee),
      body: rules.get(callee) ?? (takesJson(callee) ? ANY_OBJECT : TEXT),
    }),
  );
  return {
    answer: forced === undefined ? (responseFormat?.rule ?? TEXT) : undefined,
    calls: [
      ...calls.filter(({ recipient }) => callable?.has(recipient) ?? true),
      ...(forced === undefined ? planStandIns(conversation) : []),
    ],
  };
}

const planStandIns = (conversation: Conversation): CallPlan[] =>
  [...listStandIns(conversation).keys()].map((name) => ({ kind: "function", recipient: name, name, body: ANY_OBJECT }));

/** How a round after the first may end. */
export function planAfter(conversation: Conversation, { next }: FollowUp): RoundPlan | undefined {
  if (next === "anything") return planRound(conversation, "later");
  if (next === "call") return { ...(planRound(conversation, "first") as RoundPlan), isImmediate: true };
  const answer = conversation.responseFormat?.rule;
  return answer && { answer, calls: [], isImmediate: true };
}

/** Clients force one tool to get JSON, without marking it strict. Returns `plan` with that tool's schema enforced. */
export function withForcedSchema(conversation: Conversation, plan: RoundPlan): RoundPlan | undefined {
  const [call] = plan.calls;
  if (conversation.forced?.length !== 1 || call?.body !== ANY_OBJECT) return undefined;
  const tool = listCallees(conversation).find((it) => toRecipient(it) === call.recipient);
  const schema = (tool as Pick<FunctionTool, "parameters">).parameters;
  if (schema?.type !== "object") return undefined;
  return { ...plan, calls: [{ ...call, body: { kind: "json", schema, param: "tools" } }] };
}
