import type { Logger } from "pino";
import type { RunEvent } from "../../agent/events.ts";
import { type RecordElement, type RoundMessage, toRecordElements } from "../../audit/runs/record.ts";
import { errorMessage } from "../../errors.ts";
import { billedName } from "../../model/conversation.ts";
import { NO_TEXT, type RoundText, type Span } from "../../model/round-text.ts";

/** Collects the text of a run's rounds from its events. What a round repeats of the one before is not kept again. */
export class RunRecorder {
  readonly #log: Logger;
  /** Undefined once a round's text has been lost, since the later ones build on it. */
  #elements: RecordElement[] | undefined = [];
  #round: number = 0;
  #messages: (RoundMessage & { text: string })[] = [];
  /** The prompt and output of the latest round. */
  #context: Span[] = [];

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Where it returns a promise, that must resolve before the run's next event is read. It never rejects. */
  add(event: RunEvent): Promise<void> | undefined {
    if (event.type === "roundEnd") return this.#endRound(event.readText);
    if (event.type === "roundStart") [this.#round, this.#messages] = [event.number, []];
    if (event.type === "messageStart") this.#messages.push({ type: event.channel, text: "" });
    if (event.type === "callStart") this.#messages.push({ type: "call", name: billedName(event.callee), text: "" });
    if (event.type === "toolResult")
      this.#messages.push({ type: "result", text: event.result.output, failed: event.result.failed });
    const open = this.#messages.at(-1);
    if (event.type === "text" && open !== undefined) open.text += event.delta;
    return undefined;
  }

  list(): RecordElement[] | undefined {
    return this.#elements;
  }

  async #endRound(readText: () => Promise<RoundText>): Promise<void> {
    try {
      // Round 0 is an approved call, which gives the model nothing.
      this.#addRound(this.#round === 0 ? NO_TEXT : await readText());
    } catch (error) {
      this.#elements = undefined;
      this.#log.warn({ reason: errorMessage(error) }, "the text of a run's rounds was not recorded");
    }
  }

  #addRound({ isAppended, isExact, prompt: given, cachedCharacters, output }: RoundText): void {
    const repeated = isAppended ? [] : findCommonStart(given, this.#context);
    const keptSpans = isAppended ? this.#context.length : repeated.length;
    const prompt = given.slice(repeated.length);
    const repeatedCharacters = repeated.reduce((sum, { text }) => sum + text.length, 0);
    const elements = toRecordElements({
      round: this.#round,
      messages: this.#messages,
      keptSpans,
      prompt,
      cachedCharacters: Math.max(cachedCharacters - repeatedCharacters, 0),
      output,
      isExact,
    });
    this.#elements = this.#elements?.concat(elements);
    this.#context = this.#context.slice(0, keptSpans).concat(prompt, output);
  }
}

function findCommonStart(spans: readonly Span[], others: readonly Span[]): readonly Span[] {
  const end = spans.findIndex(({ text, tokens, isControl }, index) => {
    const other = others[index];
    return text !== other?.text || tokens !== other.tokens || isControl !== other.isControl;
  });
  return end < 0 ? spans : spans.slice(0, end);
}
