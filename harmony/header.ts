import { CHANNELS, type Channel, type Damage, type Header } from "./message.ts";

/** The text after one marker of a header. The role part follows `<|start|>`, or the place where it is missing. */
export interface HeaderPart {
  readonly kind: "role" | "channel" | "constrain";
  text: string;
}

export interface ParsedHeader {
  readonly header: Header;
  /** Text after the header's fields: a body whose `<|message|>` marker is missing. */
  readonly body: string;
  readonly damage: readonly Damage[];
}

const NAME: string = String.raw`[\w-]+(?:[./][\w-]+)*`;
const RECIPIENT: RegExp = new RegExp(String.raw`^\s*to ?= ?(${NAME})?`);
const TOOL_NAME: string = String.raw`python|(?:functions|browser)\.${NAME}`;
/** A name that stands alone, or with only a type or a recipient after it. */
const BARE_NAME: RegExp = new RegExp(String.raw`^\s*(${NAME})(?=(?:\s+(?:json|code|to=\S*))*\s*$)`);
const STANDARD_TOOL: RegExp = new RegExp(`^(?:${TOOL_NAME})$`);
/** Header keywords are never read as tool names, even if a tool has such a name. */
const HEADER_WORD: RegExp = /^(?:assistant|analysis|commentary|final|json|code)(?:$|[./])/;
const OTHER_AUTHOR: RegExp = new RegExp(String.raw`^(system|developer|user|${TOOL_NAME}|${NAME}(?= to=))(?= to=|\s*$)`);
const ASSISTANT: RegExp = /^(?:\s*assistant(?![a-z])|\s*assistant(?=assistant|analysis|commentary|final|to=))+/;
/** A channel name right after the role, without its marker. Prose may follow only `analysis`. */
const UNMARKED_CHANNEL: RegExp = /^\s*(?:analysis(?=\s|$)|(?:commentary|final)(?:\s*$|\s+to=))/;
const KNOWN_CHANNEL: RegExp = /^\s*(analysis|commentary|final)/;
const TYPE_WORD: RegExp = /^\s*(json|code)(?=\s*$|\s*[{[]|\s+to=|\n)/;
const LONE_WORD: RegExp = new RegExp(String.raw`^\s*${NAME}\s*$`);
const MEANINGFUL: RegExp = /[\p{L}\p{N}\p{S}{[]/u;

/** Whether a name matches one of the tools declared to the model. */
export type IsTool = (name: string) => boolean;

/**
 * Reads a header, well-formed or not. `opener` says what came before it, and `marked` whether `<|message|>` closed it.
 * Whatever is recognised is taken from the front of each part, so that the rest can be kept as the body.
 */
export function readHeader(
  parts: readonly HeaderPart[],
  opener: "role" | "start" | "nothing",
  marked: boolean,
  isTool: IsTool,
): ParsedHeader {
  const damage = new Set<Damage>(opener === "nothing" ? ["missing_start"] : []);
  const channels: Channel[] = [];
  let author = "assistant";
  let recipient: string | undefined;
  let contentType: string | undefined;
  let rest = "";

  const take = (pattern: RegExp): string | undefined => {
    const match = pattern.exec(rest);
    if (match === null) return undefined;
    rest = rest.slice(match[0].length);
    return match[1] ?? "";
  };

  /** Without `<|message|>` after it, a word may be the first of an answer, so only the format's own tools count. */
  const startsWithTool = (): boolean => {
    const name = BARE_NAME.exec(rest)?.[1];
    if (name === undefined || HEADER_WORD.test(name)) return false;
    return STANDARD_TOOL.test(name) || (marked && isTool(name));
  };

  const takeRole = (): void => {
    const pattern = opener === "start" ? new RegExp(ASSISTANT, "i") : ASSISTANT;
    const roles = pattern.exec(rest)?.[0];
    take(pattern);
    if (roles !== undefined && (opener === "role" || roles !== "assistant")) damage.add("stray_header_text");
    if (roles !== undefined || opener !== "start") return;
    const other = UNMARKED_CHANNEL.test(rest) ? undefined : take(OTHER_AUTHOR);
    if (other === undefined) damage.add("missing_role");
    else author = other;
  };

  const takeChannel = (): void => {
    const word = /^\s*(?!to ?=)(\S*)/.exec(rest)?.[1] ?? "";
    const known = KNOWN_CHANNEL.exec(rest)?.[1];
    // With a marker the whole word was meant as the name; without one, its tail is the start of the body.
    if (known !== undefined && (word === known || !marked || word.startsWith(`${known}to=`))) {
      channels.push(take(KNOWN_CHANNEL) as Channel);
      return;
    }
    damage.add("garbled_channel");
    // No channel has a dot in its name, so that was meant for a tool, declared or not.
    const isDotted = marked && BARE_NAME.exec(rest)?.[1]?.includes(".") && !HEADER_WORD.test(word);
    if (isDotted && recipient === undefined) {
      recipient = take(BARE_NAME);
      damage.add("garbled_recipient");
      return;
    }
    // Without a marker, a word like "Finally" may be the answer's first.
    const spelling = marked || /^analysis$/i.test(word) ? word.toLowerCase() : word;
    const nearest = CHANNELS.find((name) => spelling.startsWith(name.slice(0, 4)));
    if (word === "" || startsWithTool() || (nearest === undefined && !marked)) return;
    take(/^\s*\S+/);
    // An unknown channel is shown, but not as the answer.
    channels.push(nearest ?? "commentary");
  };

  const takeAddressing = (): void => {
    for (let before = ""; before !== rest; ) {
      before = rest;
      const named = take(RECIPIENT);
      const isBare = named === undefined && marked && recipient === undefined && startsWithTool();
      const bare = isBare ? take(BARE_NAME) : undefined;
      if (named === "" || bare !== undefined || (named && recipient)) damage.add("garbled_recipient");
      recipient ??= named || bare;
      if (marked || recipient !== undefined) contentType ??= take(TYPE_WORD);
    }
  };

  for (const part of parts) {
    if (rest.trim() !== "") damage.add("stray_header_text");
    rest = part.text;
    if (part.kind === "role") takeRole();
    if (part.kind === "role" && UNMARKED_CHANNEL.test(rest)) {
      damage.add("garbled_channel");
      takeChannel();
    }
    if (part.kind === "channel") takeChannel();
    if (part.kind === "constrain" && !startsWithTool()) {
      contentType = take(marked ? /^\s*(?!to=)([^\s{["]+)/ : /^\s*(?!to=)([a-z][a-z/_-]*)/i) ?? contentType;
    }
    takeAddressing();
    // One more word before the marker is a type that we do not know, or a doubled name, and not the start of the body.
    if (marked && part.kind !== "role" && take(LONE_WORD) !== undefined) damage.add("stray_header_text");
  }

  if (recipient === "all" || recipient === "user") recipient = undefined;
  if (channels.length > 1) damage.add("repeated_channel");
  if (channels.length === 0 && author === "assistant") damage.add("missing_channel");
  // A call keeps the channel it began on; text goes where it was last addressed, so that no answer hides in analysis.
  const last = channels.at(-1);
  const channel = recipient === undefined || last === "final" ? (last ?? "final") : (channels[0] ?? "commentary");

  const isBody =
    marked && recipient !== undefined
      ? /^\s*[{[]/.test(rest) || rest.trimStart().includes("\n")
      : MEANINGFUL.test(rest);
  if (isBody) damage.add("missing_message_marker");
  else if (rest.trim() !== "") damage.add("stray_header_text");
  return {
    header: { author, channel, recipient, contentType },
    body: isBody ? rest.trimStart() : "",
    damage: [...damage],
  };
}
