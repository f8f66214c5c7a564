import type { InputMessage } from "./request.ts";
import type { InputBlock } from "./request-blocks.ts";

/** A block, with its path in the request. */
export interface LocatedBlock {
  readonly block: InputBlock;
  readonly param: string;
}

export type LocatedMessage = InputMessage & { readonly blocks: readonly LocatedBlock[] };

/** `field` names the list of messages in errors. */
export const locateBlocks = (messages: readonly InputMessage[], field: string): LocatedMessage[] =>
  messages.map((message, index) => ({
    ...message,
    blocks: message.content
      .map((block, at) => ({ block, param: `${field}[${index}].content[${at}]` }))
      .filter(({ block }) => block.type !== "dropped"),
  }));

/** A system message that the model reads only until the user's next. */
export const isPassing = (message: InputMessage): boolean =>
  message.role === "system" && message.clear_at === "next_user_message";
