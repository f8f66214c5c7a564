import type { Tool } from "../../../tools/tool.ts";
import type { ApprovedCall, ConversationRequest } from "../../agent/request.ts";
import { type Conversation, toRecipient } from "../../model/conversation.ts";
import { yieldToEventLoop } from "../../model/event-loop.ts";
import { Attachments } from "../files/attachments.ts";
import { chooseModel } from "../run/choose-model.ts";
import { decodeFormat, decodeSampling, isoDate, JSON_OBJECT } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { verbosityHint } from "../run/decode/hints.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { checkNoOpenApproval, decodeCompaction, findLatestCompaction, listSettings } from "./compaction.ts";
import type { CallContext } from "./encoder.ts";
import { replayItems } from "./history.ts";
import { CarriedState } from "./input/carried-state.ts";
import { readAnswerSettings } from "./input/settings.ts";
import type { TextFormat } from "./input/text-format.ts";
import type { ValidRequest } from "./request.ts";
import type { ServedTool } from "./request-tools.ts";
import { type ResolvedInput, resolveInput } from "./resolve.ts";
import { decodeContainer, findLastContainer } from "./tools/container.ts";
import { DeclaredTools } from "./tools/declare.ts";
import { decodeToolChoice } from "./tools/tool-choice.ts";

export interface DecodedRequest {
  readonly model: ServedModel;
  readonly run: ConversationRequest;
  readonly context: ResolvedInput;
  readonly format: TextFormat;
  readonly servedTools: readonly ServedTool[];
  readonly omittedTools: readonly string[];
  readonly calls: CallContext;
}

/** `functions` are a library caller's local functions. */
export async function decodeRequest(scope: KeyScope, request: ValidRequest, functions?: Tool): Promise<DecodedRequest> {
  const model = chooseModel(scope, request.model);
  const context = await resolveInput(scope, request);
  const items = [...context.earlier, ...context.input];
  const compaction = findLatestCompaction(scope.seal, items);
  const settings = listSettings(items, compaction);
  const declared = await DeclaredTools.read(scope, request, settings);
  const tools = declared.set;
  if (functions !== undefined) await tools.addHosted(functions, { label: "functions" }, "functions");

  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const { readsFiles } = tools;
  const { history, approved } = await replayItems(scope, request, context, compaction, { attachments, readsFiles });
  const { id, notes } = await decodeContainer(scope, declared.entries, attachments);
  const containerId = id ?? findLastContainer(items) ?? compaction?.history.containerId ?? newId("cntr");
  const policy = decodeCompaction(request);
  checkNoOpenApproval(items, policy);
  const carried = new CarriedState(scope, {
    items,
    latest: compaction,
    containerId,
    isStored: request.store !== false,
  });

  const { effort, format } = readAnswerSettings(request, settings);
  const schemaFormat = format.type === "json_object" ? JSON_OBJECT : format.type === "json_schema" ? format : undefined;
  const { instructions, turns } = history.gathered;
  const hints = [verbosityHint(request.text?.verbosity), ...declared.notes];
  const conversation: Conversation = {
    turns,
    instructions: [instructions, ...hints, ...notes].filter(Boolean).join("\n\n") || undefined,
    ...tools.toolbox(decodeToolChoice(request, tools)),
    date: isoDate(scope.services.now()),
    effort,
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
    maxReasoningTokens: readReasoningSettings(request).budgetTokens,
    stopSequences: request.stop ?? undefined,
    takesOneCall: request.parallel_tool_calls === false,
    tools: tools.request(history, attachments, containerId),
    approved: approved && resolveApproved(approved, conversation),
  };
  const wasListed = (label: string): boolean =>
    label === "functions" || items.some((item) => item.type === "mcp_list_tools" && item.server_label === label);
  const listings = [...tools.listings].filter(([label]) => !wasListed(label));
  const { writers, loadingItems } = declared;
  await yieldToEventLoop(declared.entries.length);
  return {
    model,
    run,
    context,
    format,
    servedTools: declared.listServed(request),
    omittedTools: tools.omitted,
    calls: {
      reportsProgress: request.return_progress === true,
      containerId,
      carried,
      listings,
      writers,
      loadingItems,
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
