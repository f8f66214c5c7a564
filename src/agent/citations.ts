import type { Source } from "../../tools/tool.ts";
import type { Logprob, ScoredText } from "../model/logprobs.ts";

/** Replaces a citation marker in the model's text. */
export interface Citation {
  readonly type: "citation";
  readonly source: Source;
  /** The logprobs of the marker's tokens. */
  readonly logprobs?: readonly Logprob[];
}

export type FindSource = (cursor: number, firstLine: number, lastLine: number) => Source | undefined;

/** Matches `【3†L10-L12】`. The model sometimes writes other text in place of the line range. */
const MARKER: RegExp = /【(\d{1,6})†([^【】\n]{1,80})】/g;
const UNFINISHED: RegExp = /【(?:\d{0,6}|\d{1,6}†[^【】\n]{0,80})$/;
const LINES: RegExp = /^L(\d+)(?:\s*[-–]\s*L?(\d+))?/;

/** Finds citation markers in a message, however it is chunked. A marker with an unknown source stays as text. */
export class CitationScanner {
  readonly #findSource: FindSource;
  #held: string = "";
  #logprobs: readonly Logprob[] | undefined;

  constructor(findSource: FindSource) {
    this.#findSource = findSource;
  }

  scan({ delta, logprobs }: ScoredText): (ScoredText | Citation)[] {
    if (logprobs !== undefined) this.#logprobs = [...(this.#logprobs ?? []), ...logprobs];
    const text = this.#held + delta;
    const end = UNFINISHED.exec(text)?.index ?? text.length;
    this.#held = text.slice(end);
    const events: (ScoredText | Citation)[] = [];
    let at = 0;
    for (const { 0: marker, 1: cursor, 2: place = "", index } of text.matchAll(MARKER)) {
      const [, first = "0", last = first] = LINES.exec(place) ?? [];
      const source = this.#findSource(Number(cursor), Number(first), Number(last));
      if (source === undefined) continue;
      events.push(...this.#text(text.slice(at, index)), { type: "citation", source, ...this.#takeLogprobs() });
      at = index + marker.length;
    }
    return [...events, ...this.#text(text.slice(at, end))];
  }

  /** Returns the text held back as the possible start of a marker. Call it when the message ends. */
  flush(): ScoredText[] {
    const held = this.#held;
    this.#held = "";
    return this.#text(held);
  }

  #text(delta: string): ScoredText[] {
    return delta === "" ? [] : [{ type: "text", delta, ...this.#takeLogprobs() }];
  }

  #takeLogprobs(): Pick<ScoredText, "logprobs"> {
    const logprobs = this.#logprobs;
    this.#logprobs &&= [];
    return logprobs === undefined ? {} : { logprobs };
  }
}
