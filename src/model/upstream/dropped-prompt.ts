import { RuntimeError } from "../../errors.ts";
import type { RoundCounts } from "../../usage/counts.ts";
import { type ChatModel, type ChatPrompt, countLocally } from "./chat-model.ts";

/** Templates and tokenizers differ by far less than this. */
const MIN_MISSING_TOKENS: number = 512;

const isFarShort = (read: number, sent: number): boolean => read < sent / 2 && sent - read >= MIN_MISSING_TOKENS;

async function isCountFarShort(model: ChatModel, prompt: ChatPrompt, counts: RoundCounts): Promise<boolean> {
  const { source, inputTokens, cachedTokens, cacheWriteTokens = 0 } = counts;
  // A provider that leaves its cache out of the count shows a prompt that is all cached. Zero is no count at all.
  const isWholeCount = source === "upstream" && (cachedTokens ?? 0) + cacheWriteTokens < inputTokens;
  if (!isWholeCount || !isFarShort(inputTokens, prompt.tokens)) return false;
  // A provider may rightly leave out earlier reasoning, and declare tools in fewer words.
  const { conversation } = prompt;
  const turns = conversation.turns.filter((turn) => turn.kind !== "assistant" || turn.channel !== "analysis");
  return isFarShort(inputTokens, await countLocally(model, { ...conversation, turns, allowed: [] }));
}

/** Throws if the provider has cut the prompt to fit its context, as Ollama does in silence. */
export async function checkPromptWasRead(model: ChatModel, prompt: ChatPrompt, counts: RoundCounts): Promise<void> {
  const { source, inputTokens } = counts;
  // The prompt did fit when it was sent, so the context has been found smaller since.
  const hasOutgrown =
    source === "upstream" && inputTokens < prompt.tokens && prompt.tokens > model.engine.contextTokens;
  if (!hasOutgrown && !(await isCountFarShort(model, prompt, counts))) return;
  throw new RuntimeError({
    code: "context_length_exceeded",
    problem: `The provider read only ${inputTokens} tokens of a prompt of about ${prompt.tokens}, so it has dropped the rest.`,
    remedy:
      "Shorten the conversation, or give the provider a longer context (OLLAMA_CONTEXT_LENGTH, for Ollama). With --context set to the provider's, such a prompt is refused before it is sent.",
  });
}
