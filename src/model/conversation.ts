/** A conversation, in terms that belong to no API and no prompt format. */
import type { BuiltinTool, Channel, FunctionTool, ReasoningEffort, ResponseFormat } from "../../harmony/message.ts";

/** A built-in tool, which the runtime runs, or a function, which the client does. */
export type Callee =
  { readonly kind: "builtin"; readonly name: BuiltinTool } | { readonly kind: "function"; readonly name: string };

export type Turn =
  | { readonly kind: "user" | "developer"; readonly text: string }
  | { readonly kind: "assistant"; readonly channel: Channel; readonly text: string }
  | { readonly kind: "call" | "result"; readonly callee: Callee; readonly text: string };

export interface Conversation {
  readonly instructions?: string;
  readonly turns: readonly Turn[];
  readonly effort: ReasoningEffort;
  /** YYYY-MM-DD. */
  readonly date: string;
  readonly builtins: readonly BuiltinTool[];
  readonly functions: readonly FunctionTool[];
  readonly responseFormat?: ResponseFormat;
}

/** What the runtime adds to the prompt between two rounds. */
export type FollowUp =
  /** The reply to a call: the tool's result, or what was wrong with the call. */
  | { readonly kind: "reply"; readonly author: string; readonly channel: Channel; readonly text: string }
  /** The model stopped without an answer, so its answer is opened for it. */
  | { readonly kind: "answerNow" };

export const recipientOf = (callee: Callee): string =>
  callee.kind === "function" ? `functions.${callee.name}` : callee.name;
