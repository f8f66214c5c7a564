/** Makes a conversation fit the context, by leaving things out. */
import { RuntimeError } from "../../errors.ts";
import type { Conversation, Turn } from "../conversation.ts";
import { yieldToEventLoop } from "../event-loop.ts";
import type { Prompter } from "../model.ts";
import { checkToolSize, hasTooManyMessages } from "../prompt-size.ts";
import { encodeWithin } from "../tokenizer/tokenizer.ts";
import { ShortenedHistory } from "./shortened-history.ts";
import { dropFinishedReasoning, groupSteps, NO_HISTORY } from "./steps.ts";

/** Budgets in bytes are tried from a generous one down, until the real count of tokens fits. */
const BYTES_PER_TOKEN: readonly number[] = [5, 4, 3, 2.25, 1.5, 1, 0.5];
const STEPS_PER_YIELD: number = 2000;
const MAX_ANSWER_TOKENS: number = 4096;

/** What a context that is truncated or compacted always keeps free, for an answer or a summary. */
export const keptFreeTokens = (contextTokens: number): number =>
  Math.min(Math.floor(contextTokens / 8), MAX_ANSWER_TOKENS);

/** The size of the conversation's prompt. Undefined if it has `limitTokens` or more. */
export async function countBelow(
  { tokenizer, format }: Prompter,
  conversation: Conversation,
  limitTokens: number,
): Promise<number | undefined> {
  if (hasTooManyMessages(conversation, limitTokens)) return undefined;
  await yieldToEventLoop(conversation.turns.length + checkToolSize(conversation));
  try {
    return (await encodeWithin(tokenizer, format.begin(conversation).pieces, limitTokens)).length;
  } catch (error) {
    if (error instanceof RuntimeError && error.code === "context_length_exceeded") return undefined;
    throw error;
  }
}

/**
 * Replays the history as it grew, and halves it each time that it passes the budget. A client that sends its growing
 * history again and again thus gets the same start each time, and keeps its cache, until the next halving.
 */
async function replay(steps: readonly Turn[][], budgetBytes: number, keepsFirst: boolean): Promise<ShortenedHistory> {
  const history = new ShortenedHistory(keepsFirst);
  for (const [index, step] of steps.entries()) {
    history.push(step);
    if (history.bytes > budgetBytes) history.shrink(budgetBytes);
    if (index % STEPS_PER_YIELD === 0) await yieldToEventLoop(steps.length);
  }
  return history;
}

/** Shortens the conversation to below `limitTokens`. If it cannot, returns the shortest that keeps what it must. */
export async function truncate(model: Prompter, whole: Conversation, limitTokens: number): Promise<Conversation> {
  const { contextTokens } = model.engine;
  const steps = groupSteps(dropFinishedReasoning(whole.turns));
  const cutTo = async (budgetBytes: number, keepsFirst: boolean): Promise<Conversation> => {
    const { turns, cuts } = await replay(steps, budgetBytes, keepsFirst);
    return { ...whole, turns, cuts: Object.values(cuts).some(Boolean) ? cuts : undefined };
  };
  const fixedTokens = (await countBelow(model, { ...whole, turns: NO_HISTORY }, contextTokens)) ?? contextTokens;

  // The user's first message goes only if it leaves no room at all.
  const withFirst = await cutTo(0, true);
  const keepsFirst = (await countBelow(model, withFirst, contextTokens - keptFreeTokens(contextTokens))) !== undefined;
  const shortest = keepsFirst ? withFirst : await cutTo(0, false);
  const leastTokens = await countBelow(model, shortest, contextTokens);
  if (leastTokens === undefined) return shortest;

  // Where what must be kept is large, the rest may still have a third of what it leaves.
  const allowedTokens = Math.max(limitTokens, leastTokens + (contextTokens - leastTokens) / 3);
  for (const bytesPerToken of BYTES_PER_TOKEN) {
    const shortened = await cutTo((allowedTokens - fixedTokens) * bytesPerToken, keepsFirst);
    if ((await countBelow(model, shortened, allowedTokens)) !== undefined) return shortened;
  }
  return shortest;
}

/** A run's first prompt is left whole for as long as it leaves room to answer. Cut, it leaves a quarter free. */
export async function truncateIfFull(
  model: Prompter,
  whole: Conversation,
  maxOutputTokens: number = Infinity,
): Promise<Conversation> {
  const { contextTokens } = model.engine;
  const leaving = (freeTokens: number): number => contextTokens - Math.min(maxOutputTokens, freeTokens) + 1;
  if ((await countBelow(model, whole, leaving(keptFreeTokens(contextTokens)))) !== undefined) return whole;
  return truncate(model, whole, leaving(Math.floor(contextTokens / 4)));
}
