import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ToolFunction } from "../../../tools/tool.ts";
import type { ConversationRequest } from "../../agent/request.ts";
import type { Conversation } from "../../model/conversation.ts";
import { Attachments } from "../files/attachments.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { locationHint } from "../run/decode/hints.ts";
import { History } from "../run/decode/history.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import { type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { addMessages } from "./history.ts";
import { type LocatedMessage, locateBlocks } from "./locate.ts";
import { OfferedTools } from "./offered-tools.ts";
import type { MessagesRequest } from "./request.ts";
import type { DeclaredTool } from "./request-tools.ts";
import { BLOCK_FORMS, findFormByType } from "./server-tools.ts";

/** The prompt takes a reasoning effort, not a token budget. These thresholds map a budget to an effort. */
const MEDIUM_BUDGET: number = 4096;
const HIGH_BUDGET: number = 16_384;

/** Claude Code leads its system prompt with this line. It differs between requests, and would defeat the cache. */
const BILLING_HEADER: RegExp = /^x-anthropic-billing-header:.*\n*/;

export async function decodeMessages(
  scope: KeyScope,
  model: ServedModel,
  request: MessagesRequest,
): Promise<{ run: ConversationRequest; omittedTools: readonly string[]; containerId: string }> {
  const messages = locateBlocks(request.messages, "messages");
  if (messages.length === 0) throw invalid("messages", "expected at least one");
  const offered = new OfferedTools(request, messages);
  const tools = await decodeTools(scope, request, offered);
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const history = new History();
  for (const text of listInstructions(request, offered)) history.instruct(text);
  const answerStart = await addMessages(messages, { history, seal: scope.seal, attachments });
  const { container } = request;
  const containerId = (typeof container === "string" ? container : container?.id) || newId("container");

  const format = request.output_config?.format ?? request.output_format ?? undefined;
  const conversation: Conversation = {
    ...history.gathered,
    answerStart,
    ...tools.toolbox(decodeToolChoice(request, offered)),
    date: isoDate(scope.services.now()),
    effort: chooseEffort(request, messages),
    responseFormat:
      format && decodeFormat({ name: "response", schema: format.schema, strict: true }, "output_config.format.schema"),
  };
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation },
    sampling: decodeSampling(request, model),
    stopSequences: request.stop_sequences ?? [],
    maxOutputTokens: request.max_tokens,
    maxReasoningTokens: readReasoningSettings(request).budgetTokens,
    needsObjectArguments: true,
    takesOneCall: request.tool_choice?.disable_parallel_tool_use === true,
    tools: tools.request(history, attachments, containerId),
  };
  return { run, omittedTools: tools.omitted, containerId };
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
  const changes = messages.flatMap((message) => (message.role === "system" && message.output_config?.effort) || []);
  if (changes.length > 0) return decodeEffort(changes.at(-1));
  const budget = request.thinking?.budget_tokens ?? MEDIUM_BUDGET;
  const byBudget = budget < MEDIUM_BUDGET ? "low" : budget < HIGH_BUDGET ? "medium" : "high";
  return readReasoningSettings(request).effort ?? byBudget;
}

function decodeToolChoice({ tool_choice: choice }: MessagesRequest, { definitions }: OfferedTools): ToolChoice {
  if (choice?.type !== "tool") return { mode: choice?.type === "any" ? "required" : (choice?.type ?? "auto") };
  const { name } = choice;
  const isClientTool = definitions.some(({ tool }) => "input_schema" in tool && tool.name === name);
  const served = isClientTool ? undefined : BLOCK_FORMS.get(name)?.serves;
  return { mode: "required", among: [served ?? { name }] };
}

async function decodeTools(scope: KeyScope, request: MessagesRequest, offered: OfferedTools): Promise<ToolSet> {
  const tools = new ToolSet(scope.services);
  for (const { tool, param } of offered.definitions) {
    if (tool.type === "other") tools.omit(tool.given, param);
    else if (tool.type !== "mcp_toolset" && !offered.offers({ name: tool.name ?? tool.type }, tool.defer_loading))
      continue;
    else if ("input_schema" in tool)
      tools.addFunction({ ...tool, description: describe(tool), parameters: tool.input_schema }, param, "input_schema");
    else await findFormByType(tool.type)?.declare(tool, { tools, param, request, offered });
  }
  // The older MCP request format lists servers without `mcp_toolset` entries.
  for (const [index, { name: label, url, tool_configuration: use }] of (request.mcp_servers ?? []).entries()) {
    if (tools.listings.has(label) || use?.enabled === false) continue;
    const isAllowed = ({ name }: ToolFunction): boolean => use?.allowed_tools?.includes(name) ?? true;
    await tools.addServer({ label, isAllowed }, url, `mcp_servers[${index}]`);
  }
  return tools;
}

function describe({ description, input_examples }: Extract<DeclaredTool, { input_schema: unknown }>): string {
  const examples = (input_examples ?? []).map((example) => `Example input: ${JSON.stringify(example)}`);
  return [description, ...examples].filter(Boolean).join("\n");
}
