/**
 * A call's input comes back as JSON, whose numbers most clients and our own parser round to doubles. The model would
 * then read another id than it wrote. So the text of an input with a long number is stored, and put back.
 */
import { isJsonObject, type JsonObject } from "../../../harmony/message.ts";
import { endsStep, yieldToEventLoop } from "../../model/event-loop.ts";
import { parseCallInput } from "../run/decode/history.ts";
import type { KeyScope } from "../run/scope.ts";
import { SealedNotes } from "../run/sealed-notes.ts";
import { BlockFolder } from "./fold.ts";
import { type LocatedMessage, listBlocks } from "./locate.ts";
import type { MessageEvent } from "./wire.ts";

/** A double keeps 15 digits. Written again, a longer number has at least as many, or an exponent. */
const LONG_NUMBER: RegExp = /[:,[]\s*-?(?:[\d.]{16}|[\d.]{1,15}e)/i;

interface CallBlock {
  readonly id: string;
  readonly input: JsonObject;
}

/** Gives a call's input as the text for the prompt. */
export type WriteInput = (block: CallBlock) => string;

const openNotes = (scope: KeyScope): SealedNotes<string> => new SealedNotes(scope, "input", scope.services.retentionMs);

const hasLongNumber = (input: JsonObject): boolean => LONG_NUMBER.test(JSON.stringify(input));

/** Some clients write an object's keys in another order. */
const sortKeys = (_key: string, value: JsonObject): JsonObject =>
  isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** An input that the client has changed is another subject, and is left as it is. */
const toSubject = ({ id, input }: CallBlock): string => JSON.stringify([id, input], sortKeys);

export async function recallInputs(scope: KeyScope, messages: readonly LocatedMessage[]): Promise<WriteInput> {
  const subjects = new Map<CallBlock, string>();
  const blocks = listBlocks(messages);
  for (const [index, block] of blocks.entries()) {
    if (endsStep(index)) await yieldToEventLoop(blocks.length);
    if ("input" in block && hasLongNumber(block.input)) subjects.set(block, toSubject(block));
  }
  const texts = await openNotes(scope).read([...subjects.values()]);
  const exact = new Map([...subjects.keys()].map((block, index) => [block, texts[index]]));
  return (block) => exact.get(block) ?? JSON.stringify(block.input);
}

/** Stores an input before the client is told that its block has ended. */
export class InputRecorder {
  readonly #notes: SealedNotes<string>;
  readonly #folder: BlockFolder = new BlockFolder();

  constructor(scope: KeyScope) {
    this.#notes = openNotes(scope);
  }

  /** Undefined if there is nothing to wait for. */
  record(frames: readonly MessageEvent[]): Promise<unknown> | undefined {
    const writes: Promise<void>[] = [];
    for (const frame of frames) {
      const { block, input: text = "" } = this.#folder.read(frame) ?? {};
      if (block?.type !== "tool_use" && block?.type !== "mcp_tool_use") continue;
      const input = parseCallInput(text);
      const isRounded = LONG_NUMBER.test(text) && hasLongNumber(input) && text !== JSON.stringify(input);
      if (isRounded) writes.push(this.#notes.put(toSubject({ id: block.id, input }), text));
    }
    return writes.length > 0 ? Promise.all(writes) : undefined;
  }
}
