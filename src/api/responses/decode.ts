import type { Tool } from "../../../tools/tool.ts";
import type { ApprovedCall, ConversationRequest } from "../../agent/request.ts";
import { type Conversation, toRecipient } from "../../model/conversation.ts";
import { Attachments } from "../files/attachments.ts";
import { chooseModel } from "../run/choose-model.ts";
import { sealHistory } from "../run/compacted-history.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate, JSON_OBJECT } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { type ChosenTool, type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { decodeCompaction, listCarried } from "./compaction.ts";
import type { CallContext } from "./encoder.ts";
import { replayItems } from "./history.ts";
import type { ValidRequest } from "./request.ts";
import type { ServedTool } from "./request-tools.ts";
import { type ResolvedInput, resolveInput } from "./resolve.ts";
import { findDeclaredForm } from "./server-tools.ts";

export interface DecodedRequest {
  readonly model: ServedModel;
  readonly run: ConversationRequest;
  readonly context: ResolvedInput;
  readonly omittedTools: readonly string[];
  readonly calls: CallContext;
}

/** `functions` are a library caller's local functions. */
export async function decodeRequest(scope: KeyScope, request: ValidRequest, functions?: Tool): Promise<DecodedRequest> {
  const model = chooseModel(scope, request.model);
  const tools = new ToolSet(scope);
  for (const [index, tool] of (request.tools ?? []).entries()) {
    if (tool.type === "other") tools.omit(tool.given, `tools[${index}]`);
    else await addTool(tools, tool, `tools[${index}]`);
  }
  if (functions !== undefined) await tools.addHosted(functions, { label: "functions" }, "functions");

  const context = await resolveInput(scope, request);
  const items = [...context.earlier, ...context.input];
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const { history, approved, compaction } = await replayItems(scope, request, context, attachments);
  const { id, notes } = await decodeContainer(request, attachments);
  const usedContainers = items.flatMap((item) => ("container_id" in item && item.container_id) || []);
  const containerId = id ?? usedContainers.at(-1) ?? compaction?.history.containerId ?? newId("cntr");
  const policy = decodeCompaction(request);
  const sealTurns: CallContext["sealTurns"] = (turns) =>
    sealHistory(scope.seal, { ...listCarried(items, compaction), containerId, turns });

  const format = request.text?.format;
  const schemaFormat =
    format?.type === "json_object" ? JSON_OBJECT : format?.type === "json_schema" ? format : undefined;
  const { instructions, turns } = history.gathered;
  const conversation: Conversation = {
    turns,
    instructions: [instructions, ...notes].filter(Boolean).join("\n\n") || undefined,
    ...tools.toolbox(decodeToolChoice(request)),
    date: isoDate(scope.services.now()),
    effort: decodeEffort(request.reasoning?.effort),
    responseFormat: schemaFormat && decodeFormat(schemaFormat, "text.format.schema"),
  };
  const wantsLogprobs = request.include?.includes("message.output_text.logprobs") || request.top_logprobs;
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation, truncates: request.truncation === "auto" || policy !== undefined },
    compaction: policy,
    sampling: decodeSampling(request, model),
    topLogprobs: wantsLogprobs ? (request.top_logprobs ?? 0) : undefined,
    maxOutputTokens: request.max_output_tokens ?? undefined,
    maxToolCalls: request.max_tool_calls ?? undefined,
    maxReasoningTokens: request.thinking_token_budget,
    tools: tools.request(history, attachments, containerId),
    approved: approved && resolveApproved(approved, conversation),
  };
  const wasListed = (label: string): boolean =>
    label === "functions" || items.some((item) => item.type === "mcp_list_tools" && item.server_label === label);
  const listings = [...tools.listings].filter(([label]) => !wasListed(label));
  return {
    model,
    run,
    context,
    omittedTools: tools.omitted,
    calls: {
      reportsProgress: request.return_progress === true,
      containerId,
      sealTurns,
      listings,
      approvedId: approved?.requestId,
    },
  };
}

/** An approval has only a server label. The request's tools map it to a configured server. */
function resolveApproved({ callee, input }: ApprovedCall, { hosted }: Conversation): ApprovedCall {
  const tool = hosted?.find((each) => toRecipient(each) === toRecipient(callee));
  if (tool !== undefined)
    return { callee: { ...callee, server: tool.server, usesContainer: tool.usesContainer }, input };
  throw invalid("tools", `the approved call is to ${toRecipient(callee)}, which is not among them`);
}

/** Returns the container id that the request names, or else prompt notes for the files that it attaches. */
async function decodeContainer(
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

async function addTool(tools: ToolSet, tool: ServedTool, param: string, namespace?: string): Promise<void> {
  switch (tool.type) {
    case "function":
      return tools.addFunction(tool, param, "parameters", namespace);
    case "custom":
      return tools.addCustom(tool, tool.format?.type === "grammar" ? tool.format : undefined, param, namespace);
    case "namespace":
      tools.namespaces.set(tool.name, tool.description ?? "");
      for (const [index, member] of tool.tools.entries())
        await addTool(tools, member, `${param}.tools[${index}]`, tool.name);
      return;
    default:
      return findDeclaredForm(tool.type)?.declare(tools, tool, param);
  }
}

function decodeToolChoice({ tool_choice: choice }: ValidRequest): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  const named = ({ type, name, namespace, server_label }: Omit<typeof choice, "mode" | "tools">): ChosenTool => {
    const tool = findDeclaredForm(type)?.tool;
    if (tool !== undefined) return { tool };
    return type === "mcp" ? { tool: server_label ?? "", name: name ?? undefined } : { name: name ?? type, namespace };
  };
  if (choice.type !== "allowed_tools") return { mode: "required", among: [named(choice)] };
  if (choice.tools === undefined) throw invalid("tool_choice.tools", "expected array");
  return { mode: choice.mode ?? "auto", among: choice.tools.map(named), lasts: true };
}
