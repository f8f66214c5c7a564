import { PYTHON } from "../../model/conversation.ts";
import { invalid } from "../fields.ts";
import type { Attachments } from "../files/attachments.ts";
import { History } from "../history.ts";
import type { Seal } from "../seal.ts";
import { textOf, visitOf } from "../visits.ts";
import { type InputBlock, joined, type MessagesRequest } from "./request.ts";

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

export async function historyOf(
  { system, messages }: MessagesRequest,
  seal: Seal,
  attachments: Attachments,
): Promise<{ history: History; answerStart: string | undefined }> {
  const history = new History();
  const instructions = typeof system === "string" ? [system] : (system ?? []).map(({ text }) => text);
  for (const text of instructions) history.instruct(text.replace(BILLING_HEADER, ""));

  let answerStart: string | undefined;
  for (const [index, { role, content }] of messages.entries()) {
    const param = `messages[${index}].content`;
    if (role !== "assistant") {
      addSaid(history, role, await withNotes(content, attachments, param), param);
      continue;
    }
    // Text at the very end is the start of the answer, which the model goes on with.
    const end =
      index === messages.length - 1 ? content.findLastIndex(({ type }) => type !== "text") + 1 : content.length;
    answerStart = textsOf(content.slice(end)).join("") || undefined;
    addAnswer(history, rejoined(content.slice(0, end)), seal, param);
  }
  return { history, answerStart };
}

const textsOf = (blocks: readonly InputBlock[]): string[] =>
  blocks.flatMap((block) => (block.type === "text" ? block.text : []));

async function withNotes(
  blocks: readonly InputBlock[],
  attachments: Attachments,
  param: string,
): Promise<InputBlock[]> {
  const noted: InputBlock[] = [];
  for (const [index, block] of blocks.entries())
    noted.push(
      block.type === "container_upload"
        ? { type: "text", text: await attachments.add(block, `${param}[${index}]`) }
        : block,
    );
  return noted;
}

/** A citation splits one text into several blocks. */
function rejoined(blocks: readonly InputBlock[]): InputBlock[] {
  const whole: InputBlock[] = [];
  for (const block of blocks) {
    const last = whole.at(-1);
    if (block.type === "text" && last?.type === "text" && (last.citations?.length || block.citations?.length))
      whole[whole.length - 1] = { ...block, text: last.text + block.text };
    else whole.push(block);
  }
  return whole;
}

type BlockOf<Type> = Extract<InputBlock, { type: Type }>;

function addBrowsing(
  history: History,
  { name, input: { url, ...input } }: BlockOf<"server_tool_use">,
  { content }: BlockOf<"web_search_tool_result" | "web_fetch_tool_result">,
  seal: Seal,
): void {
  const called = name === "web_search" ? "search" : "pattern" in input ? "find" : "open";
  const written = JSON.stringify(Object.keys(input).length === 0 && url ? { id: url } : input);
  const visit = visitOf(called, written, "url" in content ? content.url : undefined);
  if ("error_code" in content) history.browserCall(visit, false, written, `Error: ${content.error_code}`);
  else if (Array.isArray(content))
    history.browserCall(visit, true, written, seal.open(content[0]?.encrypted_content ?? ""));
  else
    history.browserCall(
      visit,
      true,
      written,
      content.content.source.type === "text" ? content.content.source.data : undefined,
    );
}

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
  const lastCall = blocks.findLastIndex(({ type }) => type.endsWith("tool_use"));
  const uses = new Map(blocks.flatMap((it) => (it.type === "server_tool_use" ? [[it.id, it] as const] : [])).reverse());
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
        if (block.name === "code_execution") history.call(block.id, PYTHON, textOf(block.input.code));
        break;
      case "web_search_tool_result":
      case "web_fetch_tool_result": {
        const use = uses.get(block.tool_use_id);
        if (use?.type !== "server_tool_use")
          throw invalid(`${param}[${index}].tool_use_id`, "no server_tool_use has that id");
        addBrowsing(history, use, block, seal);
        break;
      }
      case "mcp_tool_use":
        history.call(
          block.id,
          { kind: "builtin", namespace: block.server_name, name: block.name },
          JSON.stringify(block.input),
        );
        break;
      case "mcp_tool_result":
        history.result(block.tool_use_id, block.content ?? "", `${param}[${index}].tool_use_id`);
        break;
      case "code_execution_tool_result": {
        const { content } = block;
        const text =
          content.type === "code_execution_result" ? content.stdout + content.stderr : `Error: ${content.error_code}`;
        history.result(block.tool_use_id, text, `${param}[${index}].tool_use_id`);
        break;
      }
      default:
        throw invalid(`${param}[${index}].type`, `${block.type} belongs in a user message`);
    }
  }
}
