import { TextDecoder } from "node:util";
import type { Channel } from "../../../harmony/message.ts";
import type { OutputEvent, OutputSplit } from "../../../harmony/output.ts";
import { spellToken, type Tokenizer } from "../tokenizer/tokenizer.ts";
import type { OutputReader } from "./format.ts";

/** Gives all that is generated as one answer. The format's own reader still sorts the tokens into channels. */
export class RawReader implements OutputReader {
  isDone: boolean = false;
  readonly openChannel: Channel = "final";
  readonly #tokenizer: Tokenizer;
  readonly #stopIds: readonly number[];
  readonly #counter: OutputReader;
  readonly #spellsControls: boolean;
  readonly #decoder: TextDecoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #events: OutputEvent[] = [{ type: "messageStart", header: { author: "assistant", channel: "final" } }];

  constructor(tokenizer: Tokenizer, stopIds: readonly number[], counter: OutputReader, spellsControls: boolean) {
    this.#tokenizer = tokenizer;
    this.#stopIds = stopIds;
    this.#counter = counter;
    this.#spellsControls = spellsControls;
  }

  get split(): OutputSplit {
    return this.#counter.split;
  }

  push(id: number): OutputEvent[] {
    this.#counter.push(id);
    this.isDone = this.#stopIds.includes(id);
    if (this.isDone) return this.#finish();
    const bytes = this.#spellsControls ? spellToken(this.#tokenizer, id) : this.#tokenizer.bytesOf(id);
    if (bytes !== undefined) this.#write(this.#decoder.decode(bytes, { stream: true }));
    return this.#events.splice(0);
  }

  cut(): OutputEvent[] {
    this.#counter.cut();
    return this.#finish();
  }

  #finish(): OutputEvent[] {
    this.#write(this.#decoder.decode());
    return [...this.#events.splice(0), { type: "messageEnd", complete: this.isDone }];
  }

  #write(delta: string): void {
    if (delta !== "") this.#events.push({ type: "text", delta });
  }
}
