import type { Conversation } from "./conversation.ts";
import type { Model } from "./model.ts";

/** The format's phrases as ids, for an engine to draft from. They are encoded in one go, with a stop token before each. */
export async function hintsOf({ tokenizer, format }: Model, conversation: Conversation): Promise<number[][]> {
  const separator = format.stopIds[0] as number;
  const hints: number[][] = [];
  for (const id of await tokenizer.encode(format.phrasesOf(conversation).flatMap((it) => [separator, ...it]))) {
    if (id === separator) hints.push([]);
    else hints.at(-1)?.push(id);
  }
  return hints;
}
