import { TextDecoder } from "node:util";
import { type HeaderPart, type IsTool, type ParsedHeader, readHeader } from "./header.ts";
import { type Channel, type Damage, emptySplit, type Header, type OutputEvent, type OutputSplit } from "./message.ts";
import { CONTROLS, type Control, type Encoding } from "./tokens.ts";

interface InHeader {
  readonly in: "header";
  readonly opener: "role" | "start" | "nothing";
  readonly parts: [HeaderPart, ...HeaderPart[]];
  /** For each ordinary token of the last part, the offset in that part of the last character it contributes to. */
  tokenOffsets: number[];
  /** The previous header, if it ended in a terminator instead of `<|message|>`. */
  readonly skipped?: InHeader;
}

type State = InHeader | { readonly in: "body"; readonly header: Header };

/** How a message ended. `overrun` means that the next message started, and `cut` that the output stopped. */
type Ending = "end" | "return" | "call" | "overrun" | "cut";

/** A header is parsed again at each of its markers, so an endless one would take quadratic time. */
const MAX_HEADER_PARTS: number = 16;

const newHeader = (opener: InHeader["opener"]): InHeader => ({
  in: "header",
  opener,
  parts: [{ kind: "role", text: "" }],
  tokenOffsets: [],
});

/**
 * Turns generated ids into messages, one id at a time, so that chunking cannot matter. It never throws:
 * damage is repaired and reported. `split` always sums to the number of ids pushed.
 */
export class HarmonyParser {
  readonly split: OutputSplit = emptySplit();
  readonly #encoding: Encoding;
  readonly #controls: ReadonlyMap<number, Control>;
  readonly #decoder: TextDecoder = new TextDecoder("utf-8", { ignoreBOM: true });
  readonly #isTool: IsTool;
  #state: State;
  #events: OutputEvent[] = [];

  /** `after` is where the prompt ended: at the assistant's role, between messages, or inside a body on a channel. */
  constructor(encoding: Encoding, after: "role" | "nothing" | Channel = "role", isTool: IsTool = () => false) {
    this.#encoding = encoding;
    this.#isTool = isTool;
    this.#controls = new Map(CONTROLS.map((control) => [encoding.controlIds[control], control]));
    this.#state = newHeader(after === "role" ? "role" : "nothing");
    if (after !== "role" && after !== "nothing") this.#openBody({ author: "assistant", channel: after });
  }

  /** The channel of the message whose body is being read. Undefined within a header. */
  get openChannel(): Channel | undefined {
    return this.#state.in === "body" ? this.#state.header.channel : undefined;
  }

  push(id: number): OutputEvent[] {
    const bytes = this.#encoding.bytesOf(id);
    if (bytes === undefined) this.#onControl(this.#controls.get(id));
    else this.#onText(this.#decoder.decode(bytes, { stream: true }));
    return this.#events.splice(0);
  }

  /** Parses prompt ids to set the parser's state, without counting them. Call it before the first `push`. */
  skip(ids: readonly number[]): void {
    for (const id of ids) this.push(id);
    Object.assign(this.split, emptySplit());
    if (this.#state.in === "header") this.#state.tokenOffsets = [];
  }

  /** Closes whatever is open. `natural` says that the model chose to stop, though not by a Harmony terminator. */
  finish(natural: boolean = false): OutputEvent[] {
    this.#write(this.#decoder.decode());
    this.#close(natural ? "overrun" : "cut");
    return this.#events.splice(0);
  }

  #onText(text: string): void {
    const state = this.#state;
    this.split[state.in === "body" ? state.header.channel : "framing"] += 1;
    this.#write(text);
    // A token that holds only the first bytes of a character belongs to that character, which is still to come.
    if (state.in === "header") state.tokenOffsets.push(lastPart(state).text.length - (text === "" ? 0 : 1));
  }

  #write(text: string): void {
    if (this.#state.in === "header") lastPart(this.#state).text += text;
    else if (text !== "") this.#events.push({ type: "text", delta: text });
  }

  #onControl(control: Control | undefined): void {
    this.split.framing += 1;
    const state = this.#state;
    if (control === undefined || (state.in === "body" && (control === "message" || control === "constrain"))) {
      this.#repair("stray_token");
      return;
    }
    this.#write(this.#decoder.decode());
    if (control === "start") {
      this.#close("overrun");
      this.#state = newHeader("start");
    } else if (control === "channel" || control === "constrain") {
      if (state.in === "body" || state.parts.length === MAX_HEADER_PARTS || this.#endsInBody(state, control))
        this.#close("overrun");
      this.#addPart(control);
    } else if (control === "message") {
      if (state.in !== "header") return;
      const header = isUntouched(state) ? (state.skipped ?? state) : state;
      this.#leaveHeader(header, this.#read(header, true));
    } else {
      this.#close(control);
    }
  }

  #addPart(kind: HeaderPart["kind"]): void {
    if (this.#state.in !== "header") return;
    this.#state.parts.push({ kind, text: "" });
    this.#state.tokenOffsets = [];
  }

  #leaveHeader(state: InHeader, { header, body, damage }: ParsedHeader): void {
    for (const kind of damage) this.#repair(kind);
    this.#openBody(header);
    if (body === "") return;
    const bodyOffset = lastPart(state).text.length - body.length;
    const bodyTokens = state.tokenOffsets.filter((offset) => offset >= bodyOffset).length;
    this.split.framing -= bodyTokens;
    this.split[header.channel] += bodyTokens;
    this.#write(body);
  }

  #openBody(header: Header): void {
    this.#state = { in: "body", header };
    this.#events.push({ type: "messageStart", header });
  }

  #close(ending: Ending): void {
    if (this.#state.in === "header") this.#salvage(this.#state, ending);
    if (this.#state.in === "body") {
      const { author, recipient } = this.#state.header;
      const isCall = author === "assistant" && recipient !== undefined;
      if (ending === "overrun") this.#repair("missing_terminator");
      else if (ending !== "cut" && isCall !== (ending === "call")) this.#repair("wrong_terminator");
      this.#events.push({ type: "messageEnd", complete: ending !== "cut" });
    }
    this.#state = {
      ...newHeader("nothing"),
      skipped: this.#state.in === "header" ? { ...this.#state, skipped: undefined } : undefined,
    };
  }

  /** A header that never reached `<|message|>` may still hold a body, or a call that needs none. */
  #salvage(state: InHeader, ending: Ending): void {
    const reading = this.#read(state, false);
    if (ending === "cut") {
      if (reading.body !== "" && !isHeaderFragment(reading.body)) this.#leaveHeader(state, reading);
    } else if (reading.body !== "" || (reading.header.recipient !== undefined && ending === "call")) {
      this.#leaveHeader(state, reading);
    } else if (!(isUntouched(state) && state.opener === "nothing" && ending === "overrun")) {
      this.#repair("empty_message");
    }
  }

  /** Whether the text before another header marker is a body that lost its markers, rather than junk. */
  #endsInBody(state: InHeader, marker: "channel" | "constrain"): boolean {
    const { header, body } = this.#read(state, true);
    const hasBody = body !== "" && this.#read(state, false).body !== "";
    return hasBody && (header.recipient === undefined || marker === "channel");
  }

  #read({ parts, opener }: InHeader, marked: boolean): ParsedHeader {
    return readHeader(parts, opener, marked, this.#isTool);
  }

  #repair(damage: Damage): void {
    this.#events.push({ type: "repair", damage });
  }
}

const lastPart = (state: InHeader): HeaderPart => state.parts.at(-1) ?? state.parts[0];

const isUntouched = ({ parts }: InHeader): boolean => parts.length === 1 && parts[0].text.trim() === "";

/** Whether the text is only the start of a header keyword, as when the output is cut off inside a header. */
const isHeaderFragment = (text: string): boolean =>
  ["assistant", "analysis", "commentary", "final", "to=", "json", "code"].some((word) => word.startsWith(text));
