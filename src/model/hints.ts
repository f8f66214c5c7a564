import type { Conversation } from "./conversation.ts";
import type { Model } from "./model.ts";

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
