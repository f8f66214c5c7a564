import { RuntimeError } from "../../errors.ts";
import { type Conversation, NO_CONVERSATION } from "../conversation.ts";
import type { PromptFormat } from "../formats/format.ts";
import type { Model, Prompter } from "../model.ts";
import { emptyPrompt, fitContext, type PromptSource } from "../prompt.ts";
import { decodeIds, encodeWithin } from "../tokenizer/tokenizer.ts";
import type { CallStore } from "./call-memory.ts";
import { compileInputGrammars } from "./input-grammars.ts";
import { ChatMapping } from "./offer.ts";
import type { ChatUpstream } from "./upstream.ts";

/** A model behind Chat Completions. Its tokenizer and format serve only for our own count. */
export interface ChatModel extends Prompter, Pick<Model, "name" | "sampling" | "grammars"> {
  readonly isChat: true;
  readonly engine: ChatUpstream;
  /** What keys' cache labels are derived from. Undefined if keys share the upstream's cache. */
  readonly labelSecret: Uint8Array | undefined;
  /** These two are one key's, and are set only in a request's view of the model. */
  readonly cacheLabel?: string;
  readonly callStore?: CallStore;
}

export interface ChatPrompt {
  readonly conversation: Conversation;
  /** By our own count. */
  readonly tokens: number;
  /** It came from a raw Completions prompt, whose response has no place for reasoning. */
  readonly isRaw: boolean;
}

/** Wraps a format so that it renders the conversation that the upstream is sent. */
export const wrapForUpstream = (format: PromptFormat): ChatModel["format"] => ({
  knowsTools: format.knowsTools,
  begin: (conversation) => format.begin(new ChatMapping(conversation).sent),
});

/** Counts the prompt with our own tokenizer. Refuses one that leaves no room to answer. */
export const countLocally = async (
  { tokenizer, format, engine }: ChatModel,
  conversation: Conversation,
): Promise<number> => (await encodeWithin(tokenizer, format.begin(conversation).pieces, engine.contextTokens)).length;

function checkServable({ answerStart }: Conversation): void {
  if (answerStart === undefined) return;
  const problem = "A chat upstream cannot go on with an answer that is begun.";
  throw new RuntimeError({ code: "invalid_value", param: "input", problem, remedy: "End with a user message." });
}

/** Chat Completions cannot continue bare text, so that is sent as a user's message. */
function toUserTurn({ tokenizer }: ChatModel, prompt: string | readonly number[]): Conversation {
  const text = typeof prompt === "string" ? prompt : decodeIds(tokenizer, prompt);
  if (text === "") throw emptyPrompt();
  return { ...NO_CONVERSATION, turns: [{ kind: "user", text }] };
}

export async function prepareChatPrompts(
  model: ChatModel,
  source: PromptSource,
  maxTokens?: number,
): Promise<ChatPrompt[]> {
  const isRaw = source.kind === "raw";
  const conversations = isRaw
    ? source.prompts.map((it) => toUserTurn(model, it))
    : [await fitContext(model, source, maxTokens)];
  const prompts: ChatPrompt[] = [];
  for (const conversation of conversations) {
    checkServable(conversation);
    await compileInputGrammars(model, conversation.functions);
    prompts.push({ conversation, isRaw, tokens: await countLocally(model, conversation) });
  }
  return prompts;
}
