/**
 * A client that has not asked for `thinking` gets no reasoning to send back, and the model's next calls are worse
 * without it. So what led to each call is stored under the call's id, and put back.
 */
import type { RunEvent } from "../../agent/events.ts";
import { yieldToEventLoop } from "../../model/event-loop.ts";
import type { KeyScope } from "../run/scope.ts";
import { SealedNotes, TURN_LIFETIME_MS } from "../run/sealed-notes.ts";
import { type LocatedBlock, type LocatedMessage, listBlocks } from "./locate.ts";
import type { MessageEvent } from "./wire.ts";

const openNotes = (scope: KeyScope): SealedNotes<string[]> => new SealedNotes(scope, "thinking", TURN_LIFETIME_MS);

const isCall = <Block extends { readonly type: string }>(block: Block): block is Block & { readonly id: string } =>
  block.type.endsWith("tool_use");

const hasBlock = ({ blocks }: LocatedMessage, ...types: string[]): boolean =>
  blocks.some(({ block }) => types.includes(block.type));

/** Stores the reasoning of a reply that hands over a call, before the client is told that the reply has ended. */
export class HiddenReasoningRecorder {
  readonly #notes: SealedNotes<string[]>;
  readonly #thoughtsByCall: Map<string, string[]> = new Map();
  /** Those since the last call. */
  #thoughts: string[] = [];
  #isThinking: boolean = false;
  #hasClientCall: boolean = false;

  constructor(scope: KeyScope) {
    this.#notes = openNotes(scope);
  }

  /** Undefined if there is nothing to wait for. */
  record(event: RunEvent, frames: readonly MessageEvent[]): Promise<unknown> | undefined {
    if (event.type === "messageStart") this.#isThinking = event.channel === "analysis";
    if (event.type === "messageStart" && this.#isThinking) this.#thoughts.push("");
    if (event.type === "text" && this.#isThinking) this.#thoughts[this.#thoughts.length - 1] += event.delta;
    if (event.type === "messageEnd") this.#isThinking = false;
    for (const frame of frames) {
      if (frame.type !== "content_block_start" || !isCall(frame.content_block)) continue;
      this.#hasClientCall ||= frame.content_block.type === "tool_use";
      if (this.#thoughts.length > 0) this.#thoughtsByCall.set(frame.content_block.id, this.#thoughts.splice(0));
    }
    if (frames.at(-1)?.type !== "message_stop" || !this.#hasClientCall) return undefined;
    return Promise.all(Array.from(this.#thoughtsByCall, ([id, thoughts]) => this.#notes.put(id, thoughts)));
  }
}

/** Gives thinking blocks to those messages of the unanswered turn that have none. */
export async function restoreHiddenReasoning(
  scope: KeyScope,
  messages: readonly LocatedMessage[],
): Promise<readonly LocatedMessage[]> {
  await yieldToEventLoop(messages.length);
  const lastAnswer = messages.findLastIndex((it) => it.role === "assistant" && !hasBlock(it, "tool_use"));
  const bare = messages.slice(lastAnswer + 1).filter((it) => !hasBlock(it, "thinking", "redacted_thinking"));
  const calls = listBlocks(bare).filter(isCall);
  if (calls.length === 0) return messages;
  const found = await openNotes(scope).read(calls.map(({ id }) => id));
  if (!found.some(Boolean)) return messages;
  await yieldToEventLoop(messages.length);
  const thoughtsByCall = new Map<object, string[] | undefined>(calls.map((call, index) => [call, found[index]]));
  return messages.map((message, index) =>
    index > lastAnswer ? { ...message, blocks: insertThoughts(message.blocks, thoughtsByCall) } : message,
  );
}

/** The model reasons before the text that announces its call. */
function insertThoughts(
  blocks: readonly LocatedBlock[],
  thoughtsByCall: ReadonlyMap<object, string[] | undefined>,
): LocatedBlock[] {
  const whole: LocatedBlock[] = [];
  for (const located of blocks) {
    const thoughts = thoughtsByCall.get(located.block);
    if (thoughts !== undefined) {
      const textAt = whole.findLastIndex(({ block }) => block.type !== "text") + 1;
      const added = thoughts.map((thinking) => ({ ...located, block: { type: "thinking", thinking } as const }));
      whole.splice(textAt, 0, ...added);
    }
    whole.push(located);
  }
  return whole;
}
