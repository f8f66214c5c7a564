import { TextDecoder } from "node:util";
import { type Channel, emptySplit, type OutputEvent, type OutputSplit } from "../../../../harmony/message.ts";
import { type Conversation, listCallees } from "../../conversation.ts";
import type { Tokenizer } from "../../tokenizer/tokenizer.ts";
import type { OutputReader } from "../format.ts";
import { readCalls } from "./read-calls.ts";

/** The tags that end each section, and the section that follows. A call is on the commentary channel. */
const EXITS: Readonly<Record<Channel, Readonly<Record<string, Channel>>>> = {
  final: { "<think>": "analysis", "<tool_call>": "commentary" },
  analysis: { "</think>": "final" },
  commentary: { "</tool_call>": "final" },
};
const TAGS: readonly string[] = Object.values(EXITS).flatMap(Object.keys);

/**
 * Reads `<think>` and `<tool_call>` sections, whether a tag is one token or several. Tags and the white space around a
 * section's text are framing. A token that holds any of that text counts for the section's channel.
 */
export class TemplateReader implements OutputReader {
  readonly split: OutputSplit = emptySplit();
  isDone: boolean = false;
  readonly #tokenizer: Tokenizer;
  readonly #stopIds: readonly number[];
  readonly #conversation: Conversation;
  readonly #decoder: TextDecoder = new TextDecoder("utf-8", { ignoreBOM: true });
  readonly #hasTools: boolean;
  #channel: Channel;
  /** The section's text so far. */
  #body: string = "";
  /** Whether `#body`, read as JSON, ends inside a string. */
  readonly #json: { isInString: boolean; isEscaped: boolean } = { isInString: false, isEscaped: false };
  #hasSpoken: boolean;
  /** The prompt has the answer's first words, so the white space that comes next is part of it. */
  readonly #isInAnswer: boolean;
  /** Text that may yet turn out to be a tag, or white space before one. */
  #held: string = "";
  /** More white space then changes nothing, so a long run of it is not scanned again at each token. */
  #holdsOnlySpace: boolean = false;
  /** The stretch of `#held` that each undecided token covers. Until decided, a token counts as framing. */
  #spans: { start: number; end: number }[] = [];
  #events: OutputEvent[] = [];

  /** The prompt ends at the start of the model's turn, inside a thought, or inside the answer. */
  constructor(
    tokenizer: Tokenizer,
    stopIds: readonly number[],
    conversation: Conversation,
    within: "turn" | "thought" | "answer",
  ) {
    this.#tokenizer = tokenizer;
    this.#stopIds = stopIds;
    this.#conversation = conversation;
    this.#hasTools = listCallees(conversation).length > 0;
    this.#channel = within === "thought" ? "analysis" : "final";
    this.#isInAnswer = within === "answer";
    this.#hasSpoken = this.#isInAnswer;
  }

  get openChannel(): Channel {
    return this.#channel;
  }

  push(id: number): OutputEvent[] {
    this.split.framing += 1;
    if (this.#stopIds.includes(id)) return this.#finish(true);
    const bytes = this.#tokenizer.bytesOf(id);
    const text = bytes
      ? this.#decoder.decode(bytes, { stream: true })
      : TAGS.find((tag) => this.#tokenizer.markers.get(tag) === id);
    if (text === undefined) return [{ type: "repair", damage: "stray_token" }];
    // A character that was left unfinished belongs before the tag, and not to the JSON after it.
    if (bytes === undefined) this.#held += this.#decoder.decode();
    // A token that holds only the first bytes of a character covers that character, which is still to come.
    this.#spans.push({ start: this.#held.length, end: this.#held.length + Math.max(text.length, 1) });
    this.#held += text;
    if (this.#holdsOnlySpace && bytes !== undefined && text.trim() === "") return [];
    this.#scan();
    this.#holdsOnlySpace = this.#held !== "" && this.#held.trim() === "";
    return this.#events.splice(0);
  }

  cut(): OutputEvent[] {
    return this.#finish(false);
  }

  #finish(complete: boolean): OutputEvent[] {
    this.#held += this.#decoder.decode();
    // Held text is white space or the start of a tag. In output that was cut short, a partial tag is dropped.
    const isCutTag = !complete && /^\s*<[/\w]+$/.test(this.#held);
    this.#takeText(isCutTag ? 0 : this.#held.trimEnd().length);
    if (complete && this.#channel !== "final") this.#events.push({ type: "repair", damage: "missing_terminator" });
    this.#endSection(complete);
    this.isDone = true;
    return this.#events.splice(0);
  }

  #scan(): void {
    while (!this.isDone) {
      if (this.#body === "" && !(this.#isInAnswer && this.#channel === "final"))
        this.#take(this.#held.length - this.#held.trimStart().length, "framing");
      const exits = Object.entries(EXITS[this.#channel]).filter(([tag]) => this.#isTag(tag));
      const [exit] = exits
        .map(([tag, next]) => ({ tag, next, at: this.#held.indexOf(tag) }))
        .filter(({ at }) => at >= 0)
        .sort((a, b) => a.at - b.at);
      const lastOpen = this.#held.lastIndexOf("<");
      const mayBeTag = lastOpen >= 0 && exits.some(([tag]) => tag.startsWith(this.#held.slice(lastOpen)));
      this.#takeText(this.#held.slice(0, exit?.at ?? (mayBeTag ? lastOpen : undefined)).trimEnd().length);
      if (exit === undefined) return;
      if (this.#isInJsonString()) {
        this.#takeText(this.#held.indexOf(exit.tag) + exit.tag.length);
        continue;
      }
      this.#take(this.#held.indexOf(exit.tag) + exit.tag.length, "framing");
      this.#endSection(true);
      this.#channel = exit.next;
    }
  }

  /** An answer may mention a tag: thinking can only come first, and a call needs a tool to go to. */
  #isTag(tag: string): boolean {
    if (tag === "<think>") return !this.#hasSpoken && tag.startsWith(this.#held.slice(0, tag.length));
    return tag !== "<tool_call>" || this.#hasTools;
  }

  /** A tag inside a string of a call's arguments, or of an answer in JSON, is text. */
  #isInJsonString(): boolean {
    const isJson =
      this.#channel === "commentary" || (this.#channel === "final" && this.#conversation.responseFormat !== undefined);
    return isJson && this.#json.isInString;
  }

  #takeText(length: number): void {
    if (length === 0) return;
    const channel = this.#channel;
    const delta = this.#take(length, channel);
    if (channel !== "commentary") {
      if (this.#body === "") this.#events.push({ type: "messageStart", header: { author: "assistant", channel } });
      this.#events.push({ type: "text", delta });
    }
    this.#body += delta;
    for (const character of delta) {
      if (character === '"' && !this.#json.isEscaped) this.#json.isInString = !this.#json.isInString;
      this.#json.isEscaped = character === "\\" && !this.#json.isEscaped;
    }
    this.#hasSpoken = true;
  }

  #take(length: number, bucket: keyof OutputSplit): string {
    const isDecided = ({ start, end }: { start: number; end: number }): boolean =>
      bucket === "framing" ? end <= length : start < length;
    const undecided = this.#spans.filter((span) => !isDecided(span));
    this.split.framing -= this.#spans.length - undecided.length;
    this.split[bucket] += this.#spans.length - undecided.length;
    this.#spans = undecided.map(({ start, end }) => ({ start: start - length, end: end - length }));
    const taken = this.#held.slice(0, length);
    this.#held = this.#held.slice(length);
    return taken;
  }

  /** A malformed call gets an empty recipient, so that the model is told of the error. A cut-off one is dropped. */
  #endCall(complete: boolean): void {
    const unreadable = complete ? [{ recipient: "", input: this.#body }] : [];
    const [call, ...others] = readCalls(this.#body, this.#conversation) ?? unreadable;
    if (call === undefined) return;
    if (others.length > 0) this.#events.push({ type: "repair", damage: "extra_call" });
    this.#events.push(
      { type: "messageStart", header: { author: "assistant", channel: "commentary", recipient: call.recipient } },
      { type: "text", delta: call.input },
      { type: "messageEnd", complete },
    );
  }

  #endSection(complete: boolean): void {
    if (this.#channel === "commentary") {
      // As in Harmony, a round has one call at most.
      this.isDone = true;
      this.#endCall(complete);
    } else if (this.#body !== "") {
      this.#events.push({ type: "messageEnd", complete });
    }
    this.#body = "";
    Object.assign(this.#json, { isInString: false, isEscaped: false });
  }
}
