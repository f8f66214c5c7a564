import { TextDecoder } from "node:util";
import type { OutputEvent } from "../../../harmony/message.ts";
import { spellToken, type Tokenizer } from "../tokenizer/tokenizer.ts";
import type { OutputReader } from "./format.ts";

/** Gives all that is generated as one answer. The format's own reader still sorts the tokens into channels. */
export function rawReader(
  tokenizer: Tokenizer,
  stopIds: readonly number[],
  counter: OutputReader,
  spellsControls: boolean,
): OutputReader {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const opening: OutputEvent[] = [{ type: "messageStart", header: { author: "assistant", channel: "final" } }];
  const write = (delta: string): OutputEvent[] => [
    ...opening.splice(0),
    ...(delta === "" ? [] : [{ type: "text", delta } as const]),
  ];
  const finish = (complete: boolean): OutputEvent[] => [...write(decoder.decode()), { type: "messageEnd", complete }];
  const reader = {
    isDone: false,
    openChannel: "final" as const,
    split: counter.split,
    push(id: number): OutputEvent[] {
      counter.push(id);
      reader.isDone = stopIds.includes(id);
      if (reader.isDone) return finish(true);
      const bytes = spellsControls ? spellToken(tokenizer, id) : tokenizer.bytesOf(id);
      return write(bytes === undefined ? "" : decoder.decode(bytes, { stream: true }));
    },
    cut(): OutputEvent[] {
      counter.cut();
      return finish(reader.isDone);
    },
  };
  return reader;
}
