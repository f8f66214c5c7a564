import type { ScoredEvent, ScoredText } from "./logprobs.ts";

/** Ends the text for the user at a stop sequence. Reasoning and calls are not searched. */
export class StopScanner {
  /** The sequence that was met. Nothing is passed on after it. */
  match: string | undefined;
  readonly #stops: readonly string[];
  #isVisible: boolean = false;
  /** Text in which a stop sequence may still begin. Whole events are held, so that logprobs stay with their text. */
  #held: ScoredText[] = [];

  constructor(stops: readonly string[]) {
    this.#stops = stops;
  }

  scan(event: ScoredEvent): ScoredEvent[] {
    if (this.match !== undefined) return [];
    if (event.type === "messageStart")
      this.#isVisible = event.header.channel !== "analysis" && event.header.recipient === undefined;
    if (event.type === "messageEnd") return [...this.#held.splice(0), event];
    if (event.type !== "text" || !this.#isVisible) return [event];

    this.#held.push(event);
    const text = this.#held.map(({ delta }) => delta).join("");
    const [found] = this.#stops
      .map((stop) => ({ stop, at: text.indexOf(stop) }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at - b.at);
    if (found === undefined) return this.#release(this.#safeLength(text));

    this.match = found.stop;
    const whole = this.#release(found.at);
    const part = text.slice(totalLength(whole), found.at);
    const last: ScoredEvent[] = part === "" ? [] : [{ ...this.#held[0], type: "text", delta: part }];
    return [...whole, ...last, { type: "messageEnd", complete: true }];
  }

  #safeLength(text: string): number {
    let length = 0;
    while (length < text.length && !this.#stops.some((stop) => stop.startsWith(text.slice(length)))) length += 1;
    return length;
  }

  #release(length: number): ScoredText[] {
    let end = 0;
    const firstKept = this.#held.findIndex(({ delta }) => {
      end += delta.length;
      return end > length;
    });
    return this.#held.splice(0, firstKept < 0 ? this.#held.length : firstKept);
  }
}

const totalLength = (texts: readonly ScoredText[]): number => texts.reduce((sum, { delta }) => sum + delta.length, 0);
