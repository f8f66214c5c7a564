/** Turns a request's messages into the history that all APIs share. */
import { endsStep, yieldToEventLoop } from "../../model/event-loop.ts";
import type { Attachments } from "../files/attachments.ts";
import { invalid } from "../run/decode/fields.ts";
import { type History, joinParts, type TextPart } from "../run/decode/history.ts";
import type { PartRefusal } from "../run/decode/left-out.ts";
import type { Seal } from "../run/seal.ts";
import type { WriteInput } from "./exact-inputs.ts";
import { isPassing, type LocatedBlock, type LocatedMessage } from "./locate.ts";
import { describeToolChange } from "./offered-tools.ts";
import type { BlockByType } from "./request-blocks.ts";
import { findReplay } from "./server-tools.ts";

const MEDIA_ENDINGS: ReadonlyMap<string, string> = new Map([
  ["image", ". Could not process image"],
  ["base64", ". Could not process PDF"],
]);

interface Reading {
  readonly history: History;
  readonly seal: Seal;
  readonly attachments: Attachments;
  readonly writeInput: WriteInput;
}

/** Returns the text that the client has begun the answer with, if any. */
export async function addMessages(messages: readonly LocatedMessage[], reading: Reading): Promise<string | undefined> {
  const lastUser = messages.findLastIndex(({ role }) => role === "user");
  let answerStart: string | undefined;
  let answer: LocatedBlock[] = [];
  for (const [index, message] of messages.entries()) {
    if (endsStep(index)) await yieldToEventLoop(messages.length);
    if (message.role !== "assistant") {
      const isCleared = isPassing(message) && index < lastUser;
      const isNew = index === lastUser && !holdsResult(message) && !holdsResult(messages[index - 1]);
      if (!isCleared) await addInput(message, isNew, reading);
      continue;
    }
    // Anthropic reads the assistant's consecutive messages as one.
    for (const block of message.blocks) answer.push(block);
    const next = messages[index + 1];
    if (next?.role === "assistant") continue;
    const whole = mergeTextBlocks(answer);
    answer = [];
    // Text at the very end is a prefill: the model continues it.
    const last = next === undefined ? whole.at(-1)?.block : undefined;
    if (last?.type === "text") answerStart = last.text || undefined;
    addAnswer(last?.type === "text" ? whole.slice(0, -1) : whole, reading);
  }
  return answerStart;
}

/** What comes with a result is the tool's too: Claude Code puts a PDF that it has read beside the result. */
const holdsResult = (message: LocatedMessage | undefined): boolean =>
  message?.blocks.some(({ block }) => block.type === "tool_result") ?? false;

/** Merges adjacent text blocks, which a citation or a prefill has split. */
function mergeTextBlocks(blocks: readonly LocatedBlock[]): LocatedBlock[] {
  const whole: LocatedBlock[] = [];
  let parts: TextPart[] = [];
  for (const [index, { block, param }] of blocks.entries()) {
    if (block.type !== "text") whole.push({ block, param });
    else {
      parts.push(block);
      if (blocks[index + 1]?.block.type === "text") continue;
      whole.push({ block: { type: "text", text: joinParts(parts) }, param });
      parts = [];
    }
  }
  return whole;
}

/** `isNew` means that the user has just sent it, so that what cannot be served is refused. */
async function addInput({ role, blocks }: LocatedMessage, isNew: boolean, reading: Reading): Promise<void> {
  const { history, attachments } = reading;
  const parts: TextPart[] = [];
  for (const { block, param } of blocks) {
    switch (block.type) {
      case "text":
      case "left_out":
        if (isNew) refuseBlock(block, param);
        parts.push(block);
        break;
      case "container_upload":
        parts.push({ text: await attachments.add(block, param, !isNew), isApart: true });
        break;
      case "tool_addition":
      case "tool_removal":
        parts.push({ text: describeToolChange(block), isApart: true });
        break;
      case "tool_result":
        history.result(block.tool_use_id, readResult(block), `${param}.tool_use_id`);
        break;
      default:
        throw invalid(`${param}.type`, `${block.type} belongs in an assistant message`);
    }
  }
  if (role === "system") history.instruct(joinParts(parts));
  else if (parts.length > 0) history.user(joinParts(parts));
}

/** Claude Code takes the media out of its history when it reads these words. It would otherwise send them for good. */
function refuseBlock({ refusal }: TextPart & { readonly refusal?: PartRefusal }, param: string): void {
  if (refusal === undefined) return;
  const ending = MEDIA_ENDINGS.get(refusal.given ?? "") ?? "";
  throw invalid(`${param}.${refusal.field}`, refusal.reason + ending);
}

function readResult({ content, is_error, status }: BlockByType<"tool_result">): string {
  const text = joinParts(content ?? []);
  if (is_error || status === "failed") return `Error: ${text}`;
  return status === "running" ? `Still running: ${text}` : text;
}

function addAnswer(blocks: readonly LocatedBlock[], { history, seal, writeInput }: Reading): void {
  const lastCall = blocks.findLastIndex(({ block }) => block.type.endsWith("tool_use"));
  // A result answers the last call before it that has its id, or else the first one after.
  const calls = blocks.flatMap(({ block }) => (block.type === "server_tool_use" ? [block] : []));
  const uses = new Map(calls.reverse().map((call) => [call.id, call]));
  for (const [index, { block, param }] of blocks.entries()) {
    switch (block.type) {
      case "text":
        history.assistant(index < lastCall ? "commentary" : "final", block.text);
        break;
      // As the model's own words, the note would be something to imitate.
      case "left_out":
        history.instruct(block.text);
        break;
      // A conversation may have begun with another model, whose signatures mean nothing here.
      case "thinking":
        history.assistant("analysis", block.thinking || seal.decrypt(block.signature ?? ""));
        break;
      case "redacted_thinking":
        history.assistant("analysis", seal.decrypt(block.data));
        break;
      case "tool_use":
        history.call(block.id, { kind: "function", name: block.name }, writeInput(block));
        break;
      default: {
        if (block.type === "server_tool_use") uses.set(block.id, block);
        const replay = findReplay(block);
        if (replay === undefined) throw invalid(`${param}.type`, `${block.type} belongs in a user message`);
        replay(block, { history, seal, writeInput, uses, param });
      }
    }
  }
}
