import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ToolFunction } from "../../../tools/tool.ts";
import type { ConversationRequest } from "../../agent/request.ts";
import type { Conversation } from "../../model/conversation.ts";
import { Attachments } from "../files/attachments.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { History, joinParts, type TextPart } from "../run/decode/history.ts";
import { type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import type { Seal } from "../run/seal.ts";
import type { InputBlock, MessagesRequest } from "./request.ts";
import { BLOCK_FORMS, findFormByType } from "./server-tools.ts";

/** The prompt takes a reasoning effort, not a token budget. These thresholds map a budget to an effort. */
const MEDIUM_BUDGET: number = 4096;
const HIGH_BUDGET: number = 16_384;

export async function decodeMessages(
  scope: KeyScope,
  model: ServedModel,
  request: MessagesRequest,
): Promise<{ run: ConversationRequest; omittedTools: readonly string[]; containerId: string }> {
  const tools = await decodeTools(scope, request);
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const { history, answerStart } = await decodeMessageHistory(request, scope.seal, attachments);
  const { container } = request;
  const containerId = (typeof container === "string" ? container : container?.id) || newId("container");

  const format = request.output_config?.format ?? request.output_format ?? undefined;
  const conversation: Conversation = {
    ...history.gathered,
    answerStart,
    ...tools.toolbox(decodeToolChoice(request)),
    date: isoDate(scope.services.now()),
    effort: chooseEffort(request),
    responseFormat:
      format && decodeFormat({ name: "response", schema: format.schema, strict: true }, "output_config.format.schema"),
  };
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation },
    sampling: decodeSampling(request, model),
    stopSequences: request.stop_sequences ?? [],
    maxOutputTokens: request.max_tokens,
    maxReasoningTokens:
      request.thinking?.type === "enabled" ? (request.thinking.budget_tokens ?? undefined) : undefined,
    needsObjectArguments: true,
    tools: tools.request(history, attachments, containerId),
  };
  return { run, omittedTools: tools.omitted, containerId };
}

function chooseEffort({ output_config: config, thinking }: MessagesRequest): ReasoningEffort {
  if (config?.effort) return decodeEffort(config.effort);
  const budget = thinking?.type === "disabled" ? 0 : (thinking?.budget_tokens ?? MEDIUM_BUDGET);
  return budget < MEDIUM_BUDGET ? "low" : budget < HIGH_BUDGET ? "medium" : "high";
}

function decodeToolChoice({ tool_choice: choice, tools }: MessagesRequest): ToolChoice {
  if (choice?.type !== "tool") return { mode: choice?.type === "any" ? "required" : (choice?.type ?? "auto") };
  const { name } = choice;
  const tool = tools?.some((each) => "name" in each && each.name === name) ? undefined : BLOCK_FORMS.get(name)?.serves;
  return { mode: "required", among: [tool ?? { name }] };
}

async function decodeTools(scope: KeyScope, request: MessagesRequest): Promise<ToolSet> {
  const tools = new ToolSet(scope.services);
  const servers = request.mcp_servers ?? [];
  for (const [index, tool] of (request.tools ?? []).entries()) {
    const param = `tools[${index}]`;
    if (tool.type === "other") tools.omit(tool.given, param);
    else if ("input_schema" in tool)
      tools.addFunction({ ...tool, parameters: tool.input_schema }, param, "input_schema");
    else await findFormByType(tool.type)?.declare(tools, tool, param, request);
  }
  // The older MCP request format lists servers without `mcp_toolset` entries.
  for (const [index, { name: label, url, tool_configuration: use }] of servers.entries()) {
    if (tools.listings.has(label) || use?.enabled === false) continue;
    const isAllowed = ({ name }: ToolFunction): boolean => use?.allowed_tools?.includes(name) ?? true;
    await tools.addServer({ label, isAllowed }, url, `mcp_servers[${index}]`);
  }
  return tools;
}

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

/** A block, with its path in the request. */
interface LocatedBlock {
  readonly block: InputBlock;
  readonly param: string;
}

async function decodeMessageHistory(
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
