import { endsStep, yieldToEventLoop } from "../../model/event-loop.ts";
import type { InputMessage } from "./request.ts";
import type { InputBlock } from "./request-blocks.ts";

/** A block, with its path in the request. */
export interface LocatedBlock {
  readonly block: InputBlock;
  readonly param: string;
}

export type LocatedMessage = InputMessage & { readonly blocks: readonly LocatedBlock[] };

/** `field` names the list of messages in errors. */
export async function locateBlocks(messages: readonly InputMessage[], field: string): Promise<LocatedMessage[]> {
  const located: LocatedMessage[] = [];
  for (const [index, message] of messages.entries()) {
    if (endsStep(index)) await yieldToEventLoop(messages.length);
    const blocks = message.content.map((block, at) => ({ block, param: `${field}[${index}].content[${at}]` }));
    // A field that is added after a spread gives each object a shape of its own in V8, which makes every read slow.
    located.push({ blocks: blocks.filter(({ block }) => block.type !== "dropped"), ...message });
  }
  return located;
}

/** `flatMap` would hold the event loop several times as long on the longest histories. */
export function listBlocks(messages: readonly LocatedMessage[]): InputBlock[] {
  const all: InputBlock[] = [];
  for (const { blocks } of messages) for (const { block } of blocks) all.push(block);
  return all;
}

/** A system message that the model reads only until the user's next. */
export const isPassing = (message: InputMessage): boolean =>
  message.role === "system" && message.clear_at === "next_user_message";
