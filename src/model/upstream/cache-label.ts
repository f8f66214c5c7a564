/**
 * All keys share one account upstream, so cached tokens, cost and latency could tell one key what another has sent.
 * Few providers take a salt, and strict ones refuse the field. But all cache by prefix, so each key's prompts begin
 * differently. The provider's own figures can then be shown and billed as they are.
 */
import { createHmac } from "node:crypto";
import type { Conversation } from "../conversation.ts";
import type { ChatModel } from "./chat-model.ts";

/** Decimal, so that every key's label has the same number of tokens. */
const DIGITS: number = 12;

export function deriveCacheLabel(secret: Uint8Array, key: string): string {
  const number = createHmac("sha256", secret).update(`label ${key}`).digest().readBigUInt64BE();
  return `Session ${String(number).padStart(DIGITS, "0").slice(-DIGITS)}`;
}

export function addCacheLabel(conversation: Conversation, label: string | undefined): Conversation {
  if (label === undefined) return conversation;
  const { instructions } = conversation;
  return { ...conversation, instructions: instructions ? `${label}\n\n${instructions}` : label };
}

/** The parts of a model that differ for a key. Our own count includes the label. */
export function labelForKey(
  { format, labelSecret }: ChatModel,
  key: string | null | undefined,
): Pick<ChatModel, "format" | "cacheLabel"> {
  const cacheLabel = key && labelSecret ? deriveCacheLabel(labelSecret, key) : undefined;
  const begin: ChatModel["format"]["begin"] = (conversation) => format.begin(addCacheLabel(conversation, cacheLabel));
  return { cacheLabel, format: { ...format, begin } };
}
