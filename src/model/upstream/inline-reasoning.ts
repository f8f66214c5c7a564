/** Takes reasoning, and unparsed Harmony, out of a reply's content. The result is the same at any chunking. */
import type { Logprob } from "../logprobs.ts";
import { EMPTY_CHUNK, type ToolCallChunk, type UpstreamChunk } from "./chunks.ts";

/** `opening`: before the answer, where markers count. In the `answer` they are text. */
type Place = "opening" | "answer" | Section;

interface Section {
  readonly target: "reasoning" | "content" | "header" | "call";
  /** The markers that end it, each with the place that it leads to. */
  readonly ends: Readonly<Record<string, () => Place>>;
}

const toOpening = (): Place => "opening";
const inTag = (closing: string): Section => ({ target: "reasoning", ends: { [closing]: toOpening } });

const TAGS: Readonly<Record<string, Section>> = {
  "<reasoning>": inTag("</reasoning>"),
  "<think>": inTag("</think>"),
  "<thinking>": inTag("</thinking>"),
  "<thought>": inTag("</thought>"),
  "[THINK]": inTag("[/THINK]"),
  "◁think▷": inTag("◁/think▷"),
};

const HARMONY_ENDS: Section["ends"] = { "<|end|>": toOpening, "<|return|>": toOpening, "<|call|>": toOpening };
/** Harmony whose control tokens a server has skipped: `analysisWe add.assistantfinalFour.` */
const BARE_START: RegExp = /^analysis(?=[\p{Lu}\d"])/u;

/** Held text is not counted yet, and a model may write white space without end. */
const MAX_HELD_CHARACTERS: number = 256;

const withoutSpace = (text: string): string => text.replace(/\s+/g, "");

export class InlineReasoning {
  #place: Place;
  #held: string = "";
  #heldScores: Logprob[] = [];
  #header: string = "";
  #calls: number = 0;
  #hasSplit: boolean = false;
  /** The provider has a field for reasoning, so a tag in its content is something that the user asked for. */
  #hasOwnField: boolean = false;
  #ownReasoning: string = "";
  /** The text so far of a reply that is taken to begin inside a tag, until the tag closes. */
  #unclosed: string | undefined;
  #output: { reasoning: string; content: string; calls: ToolCallChunk[] } = { reasoning: "", content: "", calls: [] };

  /** `opensThinking`: the model's template ends the prompt with `<think>`, so the reply has only the closing tag. */
  constructor(opensThinking: boolean) {
    this.#place = opensThinking ? inTag("</think>") : "opening";
    this.#unclosed = opensThinking ? "" : undefined;
  }

  split(chunk: UpstreamChunk): UpstreamChunk {
    if (chunk.reasoning !== "" && !this.#hasOwnField) {
      this.#hasOwnField = true;
      if (this.#unclosed === "") [this.#place, this.#unclosed] = ["opening", undefined];
    }
    if (this.#place === "answer") return chunk;
    this.#ownReasoning += chunk.reasoning;
    const isLast = chunk.finish !== undefined || chunk.failure !== undefined;
    this.#held += chunk.content;
    this.#heldScores = this.#heldScores.concat(chunk.logprobs ?? []);
    this.#output = { reasoning: chunk.reasoning, content: "", calls: [] };
    while (this.#advance(isLast));
    // The tag never closed, so the provider had not opened it, and all was the answer.
    if (chunk.finish === "stop" && this.#unclosed !== undefined) {
      this.#output.content = this.#unclosed;
      [this.#place, this.#unclosed] = ["answer", undefined];
    }
    const { reasoning, content, calls } = this.#output;
    const logprobs = content === "" ? undefined : this.#takeScores(content);
    return {
      ...chunk,
      reasoning,
      content,
      hadContent: chunk.content !== "",
      logprobs,
      calls: [...calls, ...chunk.calls],
    };
  }

  /** The text that was held back in case it was a marker, for a reply that has broken off. */
  flush(): UpstreamChunk {
    return { ...this.split({ ...EMPTY_CHUNK, finish: "cut" }), finish: undefined };
  }

  /** False when it needs more text. */
  #advance(isLast: boolean): boolean {
    const place = this.#place;
    if (place === "opening") return this.#open(isLast);
    if (place !== "answer") return this.#readSection(place, isLast);
    this.#output.content += this.#held;
    this.#held = "";
    return false;
  }

  #open(isLast: boolean): boolean {
    const text = this.#held.trimStart();
    const header = this.#headerUpTo("<|message|>");
    const openers = { "<|channel|>": header, "<|start|>": header, ...(!this.#hasOwnField && TAGS) };
    const mayBeBare = !this.#hasOwnField && !this.#hasSplit;
    const found = Object.entries(openers).find(([opener]) => text.startsWith(opener));
    if (found !== undefined) return this.#enter(found[1], text.slice(found[0].length));
    if (mayBeBare && BARE_START.test(text)) {
      // It may also be an answer that begins with that word, such as a file's name.
      this.#unclosed = "analysis";
      return this.#enter(this.#bare("reasoning"), text.replace(BARE_START, ""));
    }
    const repeat = this.#findRepeat(text);
    if (typeof repeat === "number") return this.#enter("opening", text.slice(repeat));
    if (repeat === "so far" && !isLast) return false;
    const possible = [...Object.keys(openers), ...(mayBeBare ? ["analysis"] : [])];
    const mayOpen = !isLast && this.#held.length < MAX_HELD_CHARACTERS && possible.some((it) => it.startsWith(text));
    if (mayOpen || (isLast && this.#hasSplit && text === "")) return false;
    // The first line keeps its indent.
    if (this.#hasSplit) this.#held = this.#held.replace(/^\s*\n|^ (?! )/, "");
    this.#place = "answer";
    return true;
  }

  /** Some gateways send the reasoning in its field, and again in a tag. Returns where that tag ends. */
  #findRepeat(text: string): number | "so far" | undefined {
    if (!this.#hasOwnField) return undefined;
    for (const [opener, { ends }] of Object.entries(TAGS)) {
      if (!opener.startsWith(text.slice(0, opener.length))) continue;
      const [closing = ""] = Object.keys(ends);
      const whole = withoutSpace(opener + this.#ownReasoning + closing);
      const end = text.indexOf(closing) + closing.length;
      if (text.includes(closing) && withoutSpace(text.slice(0, end)) === whole) return end;
      if (text !== "" && whole.startsWith(withoutSpace(text))) return "so far";
    }
    return undefined;
  }

  #enter(place: Place, rest: string): true {
    [this.#place, this.#held, this.#hasSplit] = [place, rest, true];
    return true;
  }

  #readSection({ target, ends }: Section, isLast: boolean): boolean {
    const held = this.#held;
    const markers = Object.keys(ends);
    const [marker] = markers.filter((it) => held.includes(it)).sort((a, b) => held.indexOf(a) - held.indexOf(b));
    const end = marker !== undefined ? held.indexOf(marker) : isLast ? held.length : findMarkerStart(held, markers);
    this.#write(target, held.slice(0, end));
    this.#held = held.slice(end);
    if (marker === undefined) return false;
    this.#unclosed = undefined;
    return this.#enter((ends[marker] as () => Place)(), held.slice(end + marker.length));
  }

  #write(target: Section["target"], text: string): void {
    if (this.#unclosed !== undefined) this.#unclosed += text;
    if (target === "header") this.#header += text;
    else if (target !== "call") this.#output[target] += text;
    else if (text !== "") this.#output.calls.push({ index: -this.#calls, function: { arguments: text } });
  }

  #headerUpTo(marker: string): Section {
    return { target: "header", ends: { [marker]: () => ({ target: this.#endHeader(), ends: HARMONY_ENDS }) } };
  }

  /** A call's index is negative, so that it is none of the provider's own. */
  #endHeader(): Section["target"] {
    const header = this.#header;
    this.#header = "";
    const name = /to=([\w./-]+)/.exec(header)?.[1];
    if (name === undefined || /(?:^|>)final/.test(header)) return header.includes("analysis") ? "reasoning" : "content";
    this.#calls += 1;
    this.#output.calls.push({ index: -this.#calls, function: { name, arguments: "" } });
    return "call";
  }

  /** Without control tokens, only the brace of its arguments shows where a call's header ends. */
  #bare(target: Section["target"]): Section {
    const openCall = (): Place => {
      const found = this.#endHeader();
      this.#write(found, "{");
      return this.#bare(found);
    };
    const toHeader = (): Place => {
      this.#header = "to=";
      return { target: "header", ends: { "{": openCall } };
    };
    const ends = {
      assistantfinal: (): Place => "answer",
      "assistantcommentary to=": toHeader,
      "assistantanalysis to=": toHeader,
      "assistant to=": toHeader,
    };
    return { target, ends };
  }

  /** The answer is the end of what was held, so its scores are the last ones. */
  #takeScores(content: string): Logprob[] | undefined {
    const scores = this.#heldScores.splice(0);
    if (scores.length === 0) return undefined;
    if (!this.#hasSplit) return scores;
    let bytesLeft = Buffer.byteLength(content);
    const before = scores.findLastIndex(({ bytes }) => {
      bytesLeft -= bytes.length;
      return bytesLeft < 0;
    });
    return scores.slice(before + 1);
  }
}

/** Where the end of `text` may be the start of a marker. Its length if nowhere. */
function findMarkerStart(text: string, markers: readonly string[]): number {
  const longest = Math.max(...markers.map(({ length }) => length));
  for (let at = Math.max(text.length - longest, 0); at < text.length; at += 1)
    if (markers.some((marker) => marker.startsWith(text.slice(at)))) return at;
  return text.length;
}
