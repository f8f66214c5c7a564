import type { Channel, Header, OutputEvent, OutputSplit } from "../../../../harmony/message.ts";
import type { HarmonyParser } from "../../../../harmony/parser.ts";
import type { OutputReader } from "../format.ts";

/** Ends a round at a stop token, at the end of any call, or when the model starts a message in another role. */
export class HarmonyReader implements OutputReader {
  readonly split: OutputSplit;
  isDone: boolean = false;
  readonly #parser: HarmonyParser;
  readonly #stopIds: readonly number[];
  readonly #endsWithAnswer: boolean;
  #header: Header | undefined;
  #hasAnswer: boolean = false;

  /** With `endsWithAnswer`, the round ends after its first non-empty answer. */
  constructor(parser: HarmonyParser, stopIds: readonly number[], endsWithAnswer: boolean = false) {
    this.split = parser.split;
    this.#parser = parser;
    this.#stopIds = stopIds;
    this.#endsWithAnswer = endsWithAnswer;
  }

  get openChannel(): Channel | undefined {
    return this.#parser.openChannel;
  }

  push(id: number): OutputEvent[] {
    const events = this.#parser.push(id);
    if (this.#stopIds.includes(id)) {
      this.isDone = true;
      events.push(...this.#parser.finish(true));
    }
    return this.#screen(events);
  }

  cut(): OutputEvent[] {
    return this.#screen(this.#parser.finish());
  }

  #screen(events: OutputEvent[]): OutputEvent[] {
    for (const [index, event] of events.entries()) {
      if (event.type === "messageStart" && event.header.author !== "assistant") {
        this.isDone = true;
        return [...events.slice(0, index), { type: "repair", damage: "wrong_author" }];
      }
      if (event.type === "messageStart") this.#header = event.header;
      const isCall = this.#header?.recipient !== undefined;
      if (event.type === "text" && this.#header?.channel === "final") this.#hasAnswer ||= event.delta.trim() !== "";
      // Left to run on after a call, the model would make up the tool's result.
      if (event.type === "messageEnd" && (isCall || (this.#endsWithAnswer && this.#hasAnswer))) this.isDone = true;
    }
    return events;
  }
}
