import type { Tool } from "../../../tools/tool.ts";
import type { ApprovedCall, ConversationRequest } from "../../agent/request.ts";
import { type Conversation, recipientOf } from "../../model/conversation.ts";
import type { Backend } from "../backend.ts";
import { checkModel, dateOf, effortOf, formatOf, JSON_OBJECT, samplingOf } from "../decoding.ts";
import { invalid } from "../fields.ts";
import { Attachments } from "../files/attachments.ts";
import { newId } from "../ids.ts";
import { ToolSet } from "../tool-set.ts";
import { addTool, choiceOf } from "./decode-tools.ts";
import { replay } from "./history.ts";
import type { ValidRequest } from "./request.ts";
import { type Context, contextOf } from "./resolve.ts";
import type { CallContext } from "./server-calls.ts";

export interface Decoded {
  readonly run: ConversationRequest;
  readonly context: Context;
  readonly omittedTools: readonly string[];
  readonly calls: CallContext;
}

/** `functions` are those of a program that uses the library. */
export async function decodeRequest(backend: Backend, request: ValidRequest, functions?: Tool): Promise<Decoded> {
  const { model } = backend.agent.parts;
  checkModel(request.model, model);
  const tools = new ToolSet(backend);
  for (const [index, tool] of (request.tools ?? []).entries()) {
    if (tool.type === "other") tools.omit(tool.given, `tools[${index}]`);
    else await addTool(tools, tool, `tools[${index}]`);
  }
  if (functions !== undefined) await tools.addHosted(functions, { label: "functions" }, "functions");

  const context = await contextOf(backend, request);
  const items = [...context.earlier, ...context.input];
  const attachments = new Attachments(backend);
  const { history, approved } = await replay(backend, request, context, attachments);
  const { id, notes } = await containerOf(request, attachments);
  const containerId =
    id ?? items.flatMap((item) => ("container_id" in item && item.container_id) || []).at(-1) ?? newId("cntr");

  const format = request.text?.format;
  const schemaFormat =
    format?.type === "json_object" ? JSON_OBJECT : format?.type === "json_schema" ? format : undefined;
  const { instructions, turns } = history.gathered;
  const conversation: Conversation = {
    turns,
    instructions: [instructions, ...notes].filter(Boolean).join("\n\n") || undefined,
    ...tools.toolbox(choiceOf(request)),
    date: dateOf(backend.now()),
    effort: effortOf(request.reasoning?.effort),
    responseFormat: schemaFormat && formatOf(schemaFormat, "text.format.schema"),
  };
  const wantsLogprobs = request.include?.includes("message.output_text.logprobs") || request.top_logprobs;
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation, truncates: request.truncation === "auto" },
    sampling: samplingOf(request, model),
    topLogprobs: wantsLogprobs ? (request.top_logprobs ?? 0) : undefined,
    maxOutputTokens: request.max_output_tokens ?? undefined,
    maxToolCalls: request.max_tool_calls ?? undefined,
    maxReasoningTokens: request.thinking_token_budget,
    tools: tools.request(history, attachments, containerId),
    approved: approved && offered(approved, conversation),
  };
  const wasListed = (label: string): boolean =>
    label === "functions" || items.some((item) => item.type === "mcp_list_tools" && item.server_label === label);
  const listings = [...tools.listings].filter(([label]) => !wasListed(label));
  return {
    run,
    context,
    omittedTools: tools.omitted,
    calls: { containerId, listings, approvedId: approved?.requestId },
  };
}

/** An approval names a label, and the request's tools say which server that is. */
function offered({ callee, input }: ApprovedCall, { hosted }: Conversation): ApprovedCall {
  const tool = hosted?.find((each) => recipientOf(each) === recipientOf(callee));
  if (tool !== undefined) return { callee: { ...callee, server: tool.server }, input };
  throw invalid("tools", `the approved call is to ${recipientOf(callee)}, which is not among them`);
}

/** The container that the request names, or what the model is told of the files that it puts in one. */
async function containerOf(
  { tools }: ValidRequest,
  attachments: Attachments,
): Promise<{ id?: string; notes: string[] }> {
  const at = tools?.findIndex(({ type }) => type === "code_interpreter") ?? -1;
  const tool = tools?.[at];
  const container = tool?.type === "code_interpreter" ? tool.container : undefined;
  if (typeof container === "string") return { id: container, notes: [] };
  const notes: string[] = [];
  for (const file_id of container?.file_ids ?? [])
    notes.push(await attachments.add({ file_id }, `tools[${at}].container`));
  return { notes };
}
