import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ConversationRequest } from "../../agent/request.ts";
import type { Conversation } from "../../model/conversation.ts";
import { yieldToEventLoop } from "../../model/event-loop.ts";
import { describeContainer } from "../containers/describe.ts";
import { Attachments } from "../files/attachments.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { locationHint } from "../run/decode/hints.ts";
import { History } from "../run/decode/history.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { type CarriedState, decodeCompactionFields, listCarriedState, splitAtCompaction } from "./compaction.ts";
import { type AppliedEdit, applyEdits } from "./context-edits.ts";
import { declareOffered, decodeMessagesChoice } from "./decode-tools.ts";
import { recallInputs } from "./exact-inputs.ts";
import { restoreHiddenReasoning } from "./hidden-reasoning.ts";
import { addMessages } from "./history.ts";
import { type LocatedMessage, locateBlocks } from "./locate.ts";
import { OfferedTools } from "./offered-tools.ts";
import type { InputMessage, MessagesRequest } from "./request.ts";

/** The prompt takes a reasoning effort, not a token budget. These thresholds map a budget to an effort. */
const MEDIUM_BUDGET: number = 4096;
const HIGH_BUDGET: number = 16_384;

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

export interface DecodedMessages {
  readonly run: ConversationRequest;
  readonly appliedEdits: readonly AppliedEdit[];
  readonly carried: CarriedState;
  readonly omittedTools: readonly string[];
  readonly containerId: string;
}

/** `earlier` are the messages that the request's thread holds. */
export async function decodeMessages(
  scope: KeyScope,
  model: ServedModel,
  request: MessagesRequest,
  earlier: readonly InputMessage[],
): Promise<DecodedMessages> {
  const messages = [
    ...(await locateBlocks(earlier, "thread.messages")),
    ...(await locateBlocks(request.messages, "messages")),
  ];
  if (messages.length === 0) throw invalid("messages", "expected at least one");
  await yieldToEventLoop(messages.length);
  const offered = new OfferedTools(request, messages);
  const tools = await declareOffered(scope, request, offered);
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const history = new History();
  for (const text of listInstructions(request, offered)) history.instruct(text);
  const namedContainer = typeof request.container === "string" ? request.container : request.container?.id;
  if (namedContainer) history.instruct((await describeContainer(scope, namedContainer, "container")).join("\n"));
  await yieldToEventLoop(messages.length);
  const { compacted, rest } = splitAtCompaction(scope.seal, messages);
  if (compacted !== undefined) history.addCompacted(compacted);
  for (const file of compacted?.files ?? []) await attachments.add(file, "messages", true);
  const writeInput = await recallInputs(scope, rest);
  const withReasoning = await restoreHiddenReasoning(scope, rest);
  const answerStart = await addMessages(withReasoning, { history, seal: scope.seal, attachments, writeInput });
  await yieldToEventLoop(messages.length);
  const containerId = namedContainer || newId("container");

  const format = request.output_config?.format ?? request.output_format ?? undefined;
  const unedited: Conversation = {
    ...history.gathered,
    answerStart,
    ...tools.toolbox(decodeMessagesChoice(request, offered)),
    date: isoDate(scope.services.now()),
    effort: chooseEffort(request, messages),
    responseFormat:
      format && decodeFormat({ name: "response", schema: format.schema, strict: true }, "output_config.format.schema"),
  };
  const { conversation, applied } = await applyEdits(model, unedited, request);
  const compaction = decodeCompactionFields(request);
  // Within a run, truncation does what this edit asks for: it clears the oldest results first.
  const clearsResults = request.context_management?.edits?.some(({ type }) => type === "clear_tool_uses_20250919");
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation, truncates: compaction !== undefined || clearsResults },
    compaction,
    sampling: decodeSampling(request, model),
    stopSequences: request.stop_sequences ?? [],
    maxOutputTokens: request.max_tokens,
    maxReasoningTokens: readReasoningSettings(request).budgetTokens,
    needsObjectArguments: true,
    takesOneCall: request.tool_choice?.disable_parallel_tool_use === true,
    tools: tools.request(history, attachments, containerId),
  };
  await yieldToEventLoop(messages.length);
  const carried = { ...listCarriedState(compacted, rest), toolChanges: offered.listChanges() };
  return { run, appliedEdits: applied, carried, omittedTools: tools.omitted, containerId };
}

function listInstructions({ system, output_config }: MessagesRequest, offered: OfferedTools): (string | undefined)[] {
  const budget = output_config?.task_budget;
  return [
    ...(system ?? []).map(({ text }) => text.replace(BILLING_HEADER, "")),
    ...offered.definitions.map(({ tool }) => ("user_location" in tool ? locationHint(tool.user_location) : undefined)),
    budget ? `Finish the whole task within ${budget.remaining ?? budget.total} tokens.` : undefined,
  ];
}

function chooseEffort(request: MessagesRequest, messages: readonly LocatedMessage[]): ReasoningEffort {
  const lastChange = messages.findLast((message) => message.role === "system" && message.output_config?.effort);
  if (lastChange?.role === "system") return decodeEffort(lastChange.output_config?.effort);
  const budget = request.thinking?.budget_tokens ?? MEDIUM_BUDGET;
  const byBudget = budget < MEDIUM_BUDGET ? "low" : budget < HIGH_BUDGET ? "medium" : "high";
  return readReasoningSettings(request).effort ?? byBudget;
}
