import type { Channel } from "./message.ts";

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
