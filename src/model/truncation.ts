import { RuntimeError } from "../errors.ts";
import type { Conversation, Turn } from "./conversation.ts";
import type { Prompter } from "./model.ts";
import { encodeWithin } from "./tokenizer/bounded.ts";

/** The share of the context that a truncated conversation leaves for the answer, unless the request wants less. */
const ANSWER_SHARE: number = 1 / 4;

/** Drops the oldest turns of a conversation that does not fit. If none fits, returns the shortest. */
export async function truncateTurns(
  model: Prompter,
  whole: Conversation,
  maxOutputTokens?: number,
): Promise<Conversation> {
  const { contextTokens } = model.engine;
  if (await isShorter(model, whole, contextTokens)) return whole;
  const limit = contextTokens - Math.min(maxOutputTokens ?? Infinity, Math.floor(contextTokens * ANSWER_SHARE)) + 1;

  const { turns } = whole;
  const question = turns.findLastIndex(({ kind }) => kind === "user");
  const from = (cut: number): Conversation => ({
    ...whole,
    turns: turns.filter((_, index) => index >= cut || index === question),
  });
  const cuts = [...turns.keys()].filter((index) => index > 0 && canStartAt(turns, index, question));
  let [low, high] = [0, cuts.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (await isShorter(model, from(cuts[middle] as number), limit)) high = middle;
    else low = middle + 1;
  }
  return from(cuts[low] ?? 0);
}

/** Whole exchanges are dropped first, then the calls since the last user message, each with its result. */
const canStartAt = (turns: readonly Turn[], index: number, question: number): boolean =>
  turns[index]?.kind === "user" || (index > question && turns[index - 1]?.kind === "result");

async function isShorter({ tokenizer, format }: Prompter, conversation: Conversation, limit: number): Promise<boolean> {
  try {
    await encodeWithin(tokenizer, format.begin(conversation).pieces, limit);
    return true;
  } catch (error) {
    if (error instanceof RuntimeError && error.code === "context_length_exceeded") return false;
    throw error;
  }
}
