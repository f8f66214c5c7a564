/** A conversation, in terms that belong to no API and no prompt format. */
import type { BuiltinTool, Channel, FunctionTool, ReasoningEffort, ResponseFormat } from "../../harmony/message.ts";
import type { BodyRule } from "./grammar/plan.ts";

/** A tool that the client runs. A function takes JSON, and a custom tool text. */
export interface ClientCallee {
  readonly kind: "function" | "custom";
  readonly name: string;
  readonly namespace?: string;
}

export type Callee = { readonly kind: "builtin"; readonly name: BuiltinTool } | ClientCallee;

export interface ClientTool extends ClientCallee, FunctionTool {
  /** What its input is held to. */
  readonly rule?: BodyRule;
}

export type Turn =
  | { readonly kind: "user" | "developer"; readonly text: string }
  | { readonly kind: "assistant"; readonly channel: Channel; readonly text: string }
  | { readonly kind: "call" | "result"; readonly callee: Callee; readonly text: string };

export interface Toolbox {
  readonly builtins: readonly BuiltinTool[];
  readonly functions: readonly ClientTool[];
  /** The description of each namespace that has one. */
  readonly namespaces?: ReadonlyMap<string, string>;
  /** The first round must end in a call to one of these recipients. */
  readonly forced?: readonly string[];
  /** The model is shown every tool, but may call only these recipients. */
  readonly allowed?: readonly string[];
}

export interface Conversation extends Toolbox {
  readonly instructions?: string;
  readonly turns: readonly Turn[];
  readonly effort: ReasoningEffort;
  /** YYYY-MM-DD. */
  readonly date: string;
  readonly responseFormat?: ResponseFormat & { readonly rule: BodyRule };
  /** The first words of the answer, for the model to go on from. */
  readonly answerStart?: string;
}

/** For a prompt that is no conversation, and as the base of the ones that probe a chat template. */
export const NO_CONVERSATION: Conversation = {
  turns: [],
  effort: "medium",
  date: "2025-01-01",
  builtins: [],
  functions: [],
};

/** What the runtime adds to the prompt between two rounds. */
export type FollowUp =
  /** The reply to a call: the tool's result, or what was wrong with the call. */
  | { readonly kind: "reply"; readonly author: string; readonly channel: Channel; readonly text: string }
  /** The model stopped without an answer, so its answer is opened for it. */
  | { readonly kind: "answerNow" };

export const calleesOf = ({ builtins, functions }: Toolbox): Callee[] => [
  ...builtins.map((name): Callee => ({ kind: "builtin", name })),
  ...functions,
];

/** Where Harmony addresses a call. */
export const recipientOf = (callee: Callee): string =>
  callee.kind === "builtin" ? callee.name : `${callee.namespace ?? "functions"}.${callee.name}`;

/** What a format without namespaces calls the tool. */
export const flatNameOf = (callee: Callee): string => recipientOf(callee).replace(/^functions\./, "");
