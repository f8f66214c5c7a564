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
    located.push({ ...message, blocks: blocks.filter(({ block }) => block.type !== "dropped") });
  }
  return located;
}

/** A system message that the model reads only until the user's next. */
export const isPassing = (message: InputMessage): boolean =>
  message.role === "system" && message.clear_at === "next_user_message";
