import type { Attachments } from "../files/attachments.ts";
import { invalid } from "../run/decode/fields.ts";
import { History } from "../run/decode/history.ts";
import { joinParts, type TextPart } from "../run/decode/text-parts.ts";
import type { Seal } from "../run/seal.ts";
import type { InputBlock, MessagesRequest } from "./request.ts";
import { findFormByType } from "./server-tools.ts";

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

/** A block, with its path in the request. */
interface LocatedBlock {
  readonly block: InputBlock;
  readonly param: string;
}

export async function decodeMessageHistory(
  { system, messages }: MessagesRequest,
  seal: Seal,
  attachments: Attachments,
): Promise<{ history: History; answerStart: string | undefined }> {
  const history = new History();
  const instructions = typeof system === "string" ? [system] : (system ?? []).map(({ text }) => text);
  for (const text of instructions) history.instruct(text.replace(BILLING_HEADER, ""));

  let answerStart: string | undefined;
  let answer: LocatedBlock[] = [];
  for (const [index, { role, content }] of messages.entries()) {
    const blocks = content.map((block, at) => ({ block, param: `messages[${index}].content[${at}]` }));
    if (role !== "assistant") {
      await addInputMessage(history, role, blocks, attachments);
      continue;
    }
    // Anthropic reads the assistant's consecutive messages as one.
    for (const block of blocks) answer.push(block);
    const next = messages[index + 1];
    if (next?.role === "assistant") continue;
    const whole = mergeTextBlocks(answer);
    answer = [];
    // Text at the very end is a prefill: the model continues it.
    const last = next === undefined ? whole.at(-1)?.block : undefined;
    if (last?.type === "text") answerStart = last.text || undefined;
    addAnswer(history, last?.type === "text" ? whole.slice(0, -1) : whole, seal);
  }
  return { history, answerStart };
}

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

async function addInputMessage(
  history: History,
  role: "user" | "system",
  blocks: readonly LocatedBlock[],
  attachments: Attachments,
): Promise<void> {
  const parts: TextPart[] = [];
  for (const { block, param } of blocks) {
    if (block.type === "text") parts.push(block);
    else if (block.type === "container_upload")
      parts.push({ text: await attachments.add(block, param), isApart: true });
    else if (block.type === "tool_result") {
      const [text, hasFailed] = [block.content ?? "", block.is_error || block.status === "failed"];
      history.result(block.tool_use_id, hasFailed ? `Error: ${text}` : text, `${param}.tool_use_id`);
    } else throw invalid(`${param}.type`, `${block.type} belongs in an assistant message`);
  }
  if (role === "system") history.instruct(joinParts(parts));
  else if (parts.length > 0) history.user(joinParts(parts));
}

function addAnswer(history: History, blocks: readonly LocatedBlock[], seal: Seal): void {
  const lastCall = blocks.findLastIndex(({ block }) => block.type.endsWith("tool_use"));
  // A result answers the last call before it that has its id, or else the first one after.
  const calls = blocks.flatMap(({ block }) => (block.type === "server_tool_use" ? [block] : []));
  const uses = new Map(calls.reverse().map((call) => [call.id, call]));
  for (const [index, { block, param }] of blocks.entries()) {
    switch (block.type) {
      case "text":
        history.assistant(index < lastCall ? "commentary" : "final", block.text);
        break;
      // A conversation may have begun with another model, whose signatures mean nothing here.
      case "thinking":
        history.assistant("analysis", block.thinking || seal.decrypt(block.signature ?? ""));
        break;
      case "redacted_thinking":
        history.assistant("analysis", seal.decrypt(block.data));
        break;
      case "tool_use":
        history.call(block.id, { kind: "function", name: block.name }, JSON.stringify(block.input));
        break;
      default: {
        if (block.type === "server_tool_use") uses.set(block.id, block);
        const form = findFormByType(block.type === "server_tool_use" ? block.name : block.type);
        if (form === undefined) throw invalid(`${param}.type`, `${block.type} belongs in a user message`);
        form.replay(block, { history, seal, uses, param });
      }
    }
  }
}
