import type { Engine, Sampling } from "../engine/engine.ts";
import type { Grammars } from "../grammar/grammars.ts";
import type { Conversation } from "./conversation.ts";
import type { PromptFormat } from "./formats/format.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";

/** The parts of a model needed to count a prompt's tokens and check that it fits. */
export interface Prompter {
  readonly engine: Pick<Engine, "contextTokens">;
  readonly tokenizer: Tokenizer;
  readonly format: Pick<PromptFormat, "begin" | "knowsTools">;
}

export interface Model {
  readonly name: string;
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly format: PromptFormat;
  readonly grammars: Pick<Grammars, keyof Grammars>;
  /** Used for whatever a request leaves out. */
  readonly sampling: Sampling;
}

/** Tokenizes the format's boilerplate for speculative drafts, in one call, with a stop token as the separator. */
export async function encodeHints({ tokenizer, format }: Model, conversation: Conversation): Promise<number[][]> {
  const separator = format.stopIds[0] as number;
  const hints: number[][] = [];
  for (const id of await tokenizer.encode(format.listPhrases(conversation).flatMap((it) => [separator, ...it]))) {
    if (id === separator) hints.push([]);
    else hints.at(-1)?.push(id);
  }
  return hints;
}
