/** The interface between the agent loop and a model, which either takes token ids or is a chat upstream. */
import type { RoundCounts } from "../usage/counts.ts";
import type { Conversation, FollowUp, Turn } from "./conversation.ts";
import type { Model } from "./model.ts";
import { type ConversationSource, countPrompt, type PromptSource, renderPrompts } from "./prompt.ts";
import type { RoundText } from "./round-text.ts";
import { type ModelEvent, type RejectedCall, type RoundRequest, type Stop, Transcript } from "./transcript.ts";
import { type ChatModel, prepareChatPrompts } from "./upstream/chat-model.ts";
import { ChatTranscript } from "./upstream/chat-transcript.ts";

export type LoadedModel = Model | ChatModel;

/** The rounds of one answer. */
export interface RoundSource {
  /** The conversation before the first round. */
  readonly conversation: Conversation;
  /** The current round counts as the answer, so no later round may ask for one. */
  readonly opensAnswer: boolean;
  /** The current round has had its last token, though not all of that token's events may have been read. */
  readonly isOver: boolean;
  /** How many more tokens the context can take. */
  readonly roomTokens: number;
  /** The current round's counts so far. Undefined until its prompt has been admitted. */
  readonly counts: RoundCounts | undefined;
  /** The counts that the ledger records if this process dies before the next round's admission. Zeros by default. */
  readonly countsIfLost?: RoundCounts;
  /** A round's output arrives all at once. */
  readonly isUnstreamed?: boolean;
  /** The current round's calls that get no events. They count as coming after its other calls. */
  readonly rejectedCalls?: readonly RejectedCall[];
  readonly outputTokens: number;
  readonly reasoningTokens: number;
  readonly timing: { readonly prefillMs: number; readonly decodeMs: number };
  /** The name by which the model knows the tool at this Harmony recipient. */
  declaredName(recipient: string): string;
  /** Generates one round. `counts` is correct however the round ends. */
  generate(order: RoundRequest, signal: AbortSignal): AsyncGenerator<ModelEvent, Stop>;
  /** Prepares the next round. */
  append(followUp: FollowUp): Promise<void>;
  /** What the rounds so far have added to `conversation`, if the current one were followed by `followUp`. */
  listNewTurns(followUp: FollowUp): Turn[];
  /** The current round as text. */
  readText(): Promise<RoundText>;
  /** Prepares to send the same prompt again, after a round that ended in `lostAttempt`. */
  retry?(): void;
}

/** A first prompt that can be served. */
export interface FirstPrompt {
  readonly conversation: Conversation;
  readonly tokens: number;
  /** With several choices, the prompt is billed once. False for providers, which charge for it with each choice. */
  readonly isBilledOnce: boolean;
  /** The keywords of a response format that is not strict, which cannot be enforced. */
  readonly unenforced?: readonly string[];
  /** `appendedTokens`: the length of a tool result that the runtime added to the prompt before the first round. */
  begin(nowMs: () => number, appendedTokens?: number): RoundSource;
}

export async function renderFirstPrompts(
  model: LoadedModel,
  source: PromptSource,
  maxOutputTokens?: number,
): Promise<FirstPrompt[]> {
  if ("isChat" in model)
    return (await prepareChatPrompts(model, source, maxOutputTokens)).map((prompt) => ({
      ...prompt,
      isBilledOnce: false,
      begin: (...rest) => new ChatTranscript(model, prompt, ...rest),
    }));
  return (await renderPrompts(model, source, maxOutputTokens)).map((prompt) => ({
    conversation: prompt.conversation,
    tokens: prompt.ids.length,
    isBilledOnce: true,
    unenforced: prompt.unenforced,
    begin: (...rest) => new Transcript(model, prompt, ...rest),
  }));
}

/** Adds the result of the call that `start` ends in. Nothing has been sampled yet, so it can render again. */
export async function beginAfterResult(
  model: LoadedModel,
  { source, maxOutputTokens }: { readonly source: ConversationSource; readonly maxOutputTokens?: number },
  start: FirstPrompt,
  result: Turn,
  nowMs: () => number,
): Promise<RoundSource> {
  const conversation = { ...source.conversation, turns: [...source.conversation.turns, result] };
  const [answered] = (await renderFirstPrompts(model, { ...source, conversation }, maxOutputTokens)) as [FirstPrompt];
  const turns = answered.conversation.turns.slice(0, -1);
  // If truncation has made room for the result, the tokens before it must be counted again.
  const earlierTokens =
    answered.conversation.cuts === undefined
      ? start.tokens
      : await countPrompt(model, { kind: "conversation", conversation: { ...conversation, turns } });
  return answered.begin(nowMs, answered.tokens - earlierTokens);
}

export async function closeModel(model: LoadedModel): Promise<void> {
  await Promise.all([model.engine.close(), model.tokenizer.close(), model.grammars.close()]);
}
