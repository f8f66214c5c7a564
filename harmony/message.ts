export const CHANNELS = ["analysis", "commentary", "final"] as const;
export type Channel = (typeof CHANNELS)[number];

export type ReasoningEffort = "low" | "medium" | "high";
export type BuiltinTool = "browser" | "python";

export type Json = null | boolean | number | string | readonly Json[] | JsonObject;
export type JsonObject = { readonly [key: string]: Json };

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export interface FunctionTool {
  readonly name: string;
  readonly description?: string;
  /** A JSON Schema. */
  readonly parameters?: JsonObject;
}

export interface Namespace {
  readonly name: string;
  readonly description?: string;
  readonly tools: readonly FunctionTool[];
}

export interface ResponseFormat {
  readonly name: string;
  readonly description?: string;
  readonly schema: JsonObject;
}

export interface SystemContent {
  readonly identity?: string;
  readonly knowledgeCutoff?: string;
  readonly date?: string;
  readonly effort?: ReasoningEffort;
  readonly builtins?: readonly BuiltinTool[];
  /** Further tools that the model was trained on, besides `builtins`. */
  readonly namespaces?: readonly Namespace[];
  readonly channels?: readonly Channel[];
}

export interface DeveloperContent {
  readonly instructions?: string;
  readonly functions?: readonly FunctionTool[];
  /** Further tools of the developer's, besides `functions`. */
  readonly namespaces?: readonly Namespace[];
  readonly responseFormat?: ResponseFormat;
}

export interface TextMessage {
  readonly kind: "text";
  /** `user`, `assistant`, or the name of the tool that answers. */
  readonly author: string;
  readonly recipient?: string;
  /** The header names the recipient after the channel, as the model does, and not before it, as the reference does. */
  readonly isChannelFirst?: boolean;
  readonly channel?: Channel;
  readonly contentType?: { readonly name: string; readonly constrained: boolean };
  readonly text: string;
}

export type Message =
  ({ readonly kind: "system" } & SystemContent) | ({ readonly kind: "developer" } & DeveloperContent) | TextMessage;

/** Where generated tokens went: into a body on one of the channels, or into everything else. */
export type OutputSplit = Record<Channel | "framing", number>;

export const emptySplit = (): OutputSplit => ({ analysis: 0, commentary: 0, final: 0, framing: 0 });

export interface Header {
  readonly author: string;
  readonly channel: Channel;
  readonly recipient?: string;
  readonly contentType?: string;
}

/** A fault in the model's output that had one reading, which the parser took. */
export type Damage =
  | "missing_start"
  | "missing_role"
  | "missing_channel"
  | "garbled_channel"
  | "repeated_channel"
  | "garbled_recipient"
  | "missing_message_marker"
  | "missing_terminator"
  | "wrong_terminator"
  | "wrong_author"
  | "stray_header_text"
  | "stray_token"
  | "empty_message"
  | "extra_call";

export type OutputEvent =
  | { readonly type: "messageStart"; readonly header: Header }
  | { readonly type: "text"; readonly delta: string }
  /** `complete` is false when the output stopped inside the message. */
  | { readonly type: "messageEnd"; readonly complete: boolean }
  | { readonly type: "repair"; readonly damage: Damage };
