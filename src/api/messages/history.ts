import type { Conversation } from "../../model/conversation.ts";
import { invalid } from "../fields.ts";
import { History } from "../history.ts";
import type { Seal } from "../seal.ts";
import { PYTHON } from "../tool-set.ts";
import { type InputBlock, joined, type MessagesRequest } from "./request.ts";

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

export function historyOf(
  { system, messages }: MessagesRequest,
  seal: Seal,
): Pick<Conversation, "instructions" | "turns" | "answerStart"> {
  const history = new History();
  const instructions = typeof system === "string" ? [system] : (system ?? []).map(({ text }) => text);
  for (const text of instructions) history.instruct(text.replace(BILLING_HEADER, ""));

  let answerStart: string | undefined;
  for (const [index, { role, content }] of messages.entries()) {
    const param = `messages[${index}].content`;
    if (role !== "assistant") {
      addSaid(history, role, content, param);
      continue;
    }
    // Text at the very end is the start of the answer, which the model goes on with.
    const end =
      index === messages.length - 1 ? content.findLastIndex(({ type }) => type !== "text") + 1 : content.length;
    answerStart = textsOf(content.slice(end)).join("") || undefined;
    addAnswer(history, content.slice(0, end), seal, param);
  }
  return { ...history.gathered, answerStart };
}

const textsOf = (blocks: readonly InputBlock[]): string[] =>
  blocks.flatMap((block) => (block.type === "text" ? block.text : []));

function addSaid(history: History, role: "user" | "system", blocks: readonly InputBlock[], param: string): void {
  for (const [index, block] of blocks.entries()) {
    if (block.type === "text") continue;
    if (block.type !== "tool_result")
      throw invalid(`${param}[${index}].type`, `${block.type} belongs in an assistant message`);
    const text = block.content ?? "";
    history.result(block.tool_use_id, block.is_error ? `Error: ${text}` : text, `${param}[${index}].tool_use_id`);
  }
  const texts = textsOf(blocks);
  if (role === "system") history.instruct(joined(texts));
  else if (texts.length > 0) history.user(joined(texts));
}

function addAnswer(history: History, blocks: readonly InputBlock[], seal: Seal, param: string): void {
  const lastCall = blocks.findLastIndex(({ type }) => type === "tool_use" || type === "server_tool_use");
  for (const [index, block] of blocks.entries()) {
    switch (block.type) {
      case "text":
        history.assistant(index < lastCall ? "commentary" : "final", block.text);
        break;
      // A conversation may have begun with another model, whose signatures mean nothing here.
      case "thinking":
        history.assistant("analysis", block.thinking || seal.open(block.signature ?? ""));
        break;
      case "redacted_thinking":
        history.assistant("analysis", seal.open(block.data));
        break;
      case "tool_use":
        history.call(block.id, { kind: "function", name: block.name }, JSON.stringify(block.input));
        break;
      case "server_tool_use":
        history.call(block.id, PYTHON, block.input.code);
        break;
      case "code_execution_tool_result": {
        const { content } = block;
        const text =
          content.type === "code_execution_result" ? content.stdout + content.stderr : `Error: ${content.error_code}`;
        history.result(block.tool_use_id, text, `${param}[${index}].tool_use_id`);
        break;
      }
      case "tool_result":
        throw invalid(`${param}[${index}].type`, "tool_result belongs in a user message");
    }
  }
}
