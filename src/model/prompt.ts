/** The first prompt of a run. One that cannot be served is refused here, before anything is spent. */
import { RuntimeError } from "../errors.ts";
import type { RoundGrammar } from "../grammar/plan.ts";
import { truncateIfFull } from "./context/truncation.ts";
import { type Conversation, NO_CONVERSATION } from "./conversation.ts";
import { yieldToEventLoop } from "./event-loop.ts";
import { prepareFirstGrammar } from "./first-grammar.ts";
import type { OutputReader } from "./formats/format.ts";
import { rawReader } from "./formats/raw-reader.ts";
import type { Model, Prompter } from "./model.ts";
import { checkMessageCount, checkToolSize } from "./prompt-size.ts";
import { contextOverflow, countTokens, encodeWithin } from "./tokenizer/tokenizer.ts";

export interface Prompt {
  readonly conversation: Conversation;
  readonly ids: readonly number[];
  /** The prompt ends inside the answer, so all of the output is answer text. */
  readonly opensAnswer: boolean;
  readonly grammar?: RoundGrammar;
  /** The keywords of a response format that is not strict, which `grammar` does not enforce. */
  readonly unenforced?: readonly string[];
  newReader(): OutputReader;
}

export interface ConversationSource {
  readonly kind: "conversation";
  readonly conversation: Conversation;
  /** A conversation that does not fit is shortened, at the start and between rounds. */
  readonly truncates?: boolean;
}

export type PromptSource =
  | ConversationSource
  /** Each prompt is given to the model without a format. */
  | {
      readonly kind: "raw";
      readonly prompts: readonly (string | readonly number[])[];
      readonly spellsControls: boolean;
    };

/** The size of a conversation's prompt, whether or not it fits the context. */
export async function countPrompt(
  model: Prompter,
  source: ConversationSource,
  maxOutputTokens?: number,
): Promise<number> {
  const conversation = await fitContext(model, source, maxOutputTokens);
  return countTokens(model.tokenizer, model.format.begin(conversation).pieces);
}

export async function renderPrompts(model: Model, source: PromptSource, maxOutputTokens?: number): Promise<Prompt[]> {
  if (source.kind === "conversation")
    return [await renderPrompt(model, await fitContext(model, source, maxOutputTokens))];
  const prompts: Prompt[] = [];
  for (const prompt of source.prompts) prompts.push(await encodeRaw(model, prompt, source.spellsControls));
  return prompts;
}

async function renderPrompt(model: Model, conversation: Conversation): Promise<Prompt> {
  const { pieces, newReader, buildGrammar } = model.format.begin(conversation);
  const ids = await encodeWithin(model.tokenizer, pieces, model.engine.contextTokens);
  const { grammar, unenforced } = await prepareFirstGrammar(model.grammars, conversation, buildGrammar);
  return { conversation, ids, grammar, unenforced, newReader, opensAnswer: conversation.answerStart !== undefined };
}

export const emptyPrompt = (): RuntimeError =>
  new RuntimeError({ code: "invalid_value", param: "input", problem: "A prompt needs at least one token." });

async function encodeRaw(model: Model, prompt: string | readonly number[], spellsControls: boolean): Promise<Prompt> {
  const { tokenizer, format, engine } = model;
  const ids = typeof prompt === "string" ? await encodeWithin(tokenizer, [prompt], engine.contextTokens) : prompt;
  if (ids.length >= engine.contextTokens) throw contextOverflow(ids.length, engine.contextTokens);
  if (ids.length === 0) throw emptyPrompt();
  const newReader = (): OutputReader => rawReader(tokenizer, format.stopIds, format.readerAfter(ids), spellsControls);
  return { conversation: NO_CONVERSATION, ids, newReader, opensAnswer: true };
}

/** The conversation to render, truncated if it may be. It is given when it is that rendering's turn on the event loop. */
export async function fitContext(
  model: Prompter,
  { conversation: whole, truncates }: ConversationSource,
  maxOutputTokens?: number,
): Promise<Conversation> {
  const toolWork = checkToolSize(whole);
  const conversation = truncates ? await truncateIfFull(model, whole, maxOutputTokens) : whole;
  checkMessageCount(conversation, model.engine.contextTokens);
  await yieldToEventLoop(conversation.turns.length + toolWork);
  return conversation;
}
