import type { FunctionTool } from "../../harmony/message.ts";
import {
  type Callee,
  type Conversation,
  calleesOf,
  flatNameOf,
  isPython,
  recipientOf,
  takesJson,
} from "./conversation.ts";
import { canEnforce } from "./grammar/body.ts";
import type { BodyRule, CallPlan, RoundPlan } from "./grammar/plan.ts";

const TEXT: BodyRule = { kind: "text" };
const ANY_OBJECT: BodyRule = { kind: "json", schema: { type: "object" }, param: "tools" };

/** Clients force one tool as a way to get JSON, without calling it strict. Its schema then holds too, if it can. */
function wishedFor({ parameters: schema }: Callee & Pick<FunctionTool, "parameters">): BodyRule | undefined {
  const rule: BodyRule | undefined = schema?.type === "object" ? { kind: "json", schema, param: "tools" } : undefined;
  return rule && canEnforce(rule) ? rule : undefined;
}

/** How a round may end. Undefined when the request asks for no constraint, and the model is left alone. */
export function planOf(conversation: Conversation, round: "first" | "later"): RoundPlan | undefined {
  const { functions, responseFormat, allowed } = conversation;
  const forced = round === "first" ? conversation.forced : undefined;
  const named = forced ?? allowed;
  const callable = named && new Set(named);
  if (callable === undefined && responseFormat === undefined && !functions.some((tool) => tool.rule)) return undefined;

  const rules = new Map<Callee, BodyRule | undefined>(functions.map((tool) => [tool, tool.rule]));
  const callees = calleesOf(conversation);
  const lone = forced?.length === 1 ? callees.find((it) => recipientOf(it) === forced[0]) : undefined;
  if (lone !== undefined) rules.set(lone, rules.get(lone) ?? wishedFor(lone));
  const calls = callees.map(
    (callee): CallPlan => ({
      kind: isPython(callee) ? "builtin" : "function",
      recipient: recipientOf(callee),
      name: flatNameOf(callee),
      body: rules.get(callee) ?? (takesJson(callee) ? ANY_OBJECT : TEXT),
    }),
  );
  return {
    answer: forced === undefined ? (responseFormat?.rule ?? TEXT) : undefined,
    calls: calls.filter(({ recipient }) => callable?.has(recipient) ?? true),
  };
}
