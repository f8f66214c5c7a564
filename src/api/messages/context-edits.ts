/** The `clear_tool_uses` and `clear_thinking` edits, which are applied to a request's history before its run. */
import { dropFinishedReasoning, groupSteps } from "../../model/context/steps.ts";
import { type Callee, type Conversation, type Turn, takesJson } from "../../model/conversation.ts";
import type { Prompter } from "../../model/model.ts";
import { countPrompt } from "../../model/prompt.ts";
import type { ClearThinking, ClearToolUses, ContextFields } from "./request-context.ts";
import { findBlockForm } from "./server-tools.ts";

/** Anthropic's defaults. */
const TRIGGER = { type: "input_tokens", value: 100_000 } as const;
const KEPT_TOOL_USES: number = 3;
const KEPT_THINKING_TURNS: number = 1;

const CLEARED_RESULT: string = "[This result was cleared, to save context.]";

export type AppliedEdit = { readonly type: string; readonly cleared_input_tokens: number } & (
  | { readonly cleared_tool_uses: number }
  | { readonly cleared_thinking_turns: number }
);

interface Cleared {
  readonly turns: readonly Turn[];
  /** Of tool uses, or of turns with reasoning. */
  readonly count: number;
}

export async function applyEdits(
  model: Prompter,
  whole: Conversation,
  { context_management }: ContextFields,
): Promise<{ conversation: Conversation; applied: AppliedEdit[] }> {
  const countTokens = (turns: readonly Turn[]): Promise<number> =>
    countPrompt(model, { kind: "conversation", conversation: { ...whole, turns } });
  const applied: AppliedEdit[] = [];
  let { turns } = whole;
  for (const edit of context_management?.edits ?? []) {
    if (edit.type === "compact_20260112") continue;
    const isOfTools = edit.type === "clear_tool_uses_20250919";
    const cleared = isOfTools ? clearToolUses(turns, edit) : clearThinking(turns, edit);
    if (cleared.count === 0) continue;
    const tokensBefore = await countTokens(turns);
    if (isOfTools && !isTriggered(edit, turns, tokensBefore)) continue;
    const savedTokens = tokensBefore - (await countTokens(cleared.turns));
    const leastTokens = isOfTools ? (edit.clear_at_least?.value ?? 0) : 0;
    if (savedTokens < Math.max(leastTokens, 1)) continue;
    turns = cleared.turns;
    const counted = isOfTools ? { cleared_tool_uses: cleared.count } : { cleared_thinking_turns: cleared.count };
    applied.push({ type: edit.type, cleared_input_tokens: savedTokens, ...counted });
  }
  return { conversation: { ...whole, turns }, applied };
}

function isTriggered({ trigger }: ClearToolUses, turns: readonly Turn[], inputTokens: number): boolean {
  const { type, value } = trigger ?? TRIGGER;
  return (type === "input_tokens" ? inputTokens : turns.filter(({ kind }) => kind === "call").length) > value;
}

const toWireName = (callee: Callee): string =>
  callee.kind === "builtin" ? findBlockForm(callee).use(callee).name : callee.name;

function clearToolUses(turns: readonly Turn[], edit: ClearToolUses): Cleared {
  const excluded = new Set(edit.exclude_tools);
  const withoutInput = new Set(Array.isArray(edit.clear_tool_inputs) ? edit.clear_tool_inputs : []);
  const steps = groupSteps(turns);
  const uses = steps.filter(([first]) => first?.kind === "call");
  const old = new Set(uses.slice(0, Math.max(uses.length - (edit.keep?.value ?? KEPT_TOOL_USES), 0)));
  let count = 0;
  const edited = steps.flatMap((step) => {
    const [call, ...results] = step;
    if (call?.kind !== "call" || !old.has(step)) return step;
    const name = toWireName(call.callee);
    if (excluded.has(name)) return step;
    count += 1;
    const clearsInput = edit.clear_tool_inputs === true || withoutInput.has(name);
    const text = !clearsInput ? call.text : takesJson(call.callee) ? "{}" : "";
    return [{ ...call, text }, ...results.map((result) => ({ ...result, text: CLEARED_RESULT }))];
  });
  return { turns: edited, count };
}

/** An answered turn's reasoning is never in a prompt, so this finds only that of turns which the user interrupted. */
function clearThinking(whole: readonly Turn[], { keep }: ClearThinking): Cleared {
  const turns = dropFinishedReasoning(whole);
  /** The reasoning that follows each user message. */
  const thoughts: Turn[][] = [[]];
  for (const turn of turns) {
    if (turn.kind === "user") thoughts.push([]);
    else if (turn.kind === "assistant" && turn.channel === "analysis") thoughts.at(-1)?.push(turn);
  }
  const thinkingTurns = thoughts.filter(({ length }) => length > 0);
  const old = thinkingTurns.slice(0, Math.max(thinkingTurns.length - (keep ?? KEPT_THINKING_TURNS), 0));
  const cleared = new Set(old.flat());
  return { turns: turns.filter((turn) => !cleared.has(turn)), count: old.length };
}
