import type { OutputEvent, OutputSplit } from "../../harmony/output.ts";
import type { HarmonyParser } from "../../harmony/parser.ts";
import type { OutputReader } from "./format.ts";

/** Ends a round at a stop token, at the end of any call, or when the model starts to speak for someone else. */
export class HarmonyReader implements OutputReader {
  isDone: boolean = false;
  readonly #parser: HarmonyParser;
  readonly #stopIds: readonly number[];
  #inCall: boolean = false;

  constructor(parser: HarmonyParser, stopIds: readonly number[]) {
    this.#parser = parser;
    this.#stopIds = stopIds;
  }

  get split(): OutputSplit {
    return this.#parser.split;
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
      if (event.type === "messageStart") this.#inCall = event.header.recipient !== undefined;
      // Left to run on, the model would make up the tool's result.
      if (event.type === "messageEnd" && this.#inCall) this.isDone = true;
    }
    return events;
  }
}
