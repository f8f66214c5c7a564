import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ConversationRequest } from "../../agent/request.ts";
import type { Conversation } from "../../model/conversation.ts";
import { Attachments } from "../files/attachments.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate } from "../run/decode/common-fields.ts";
import type { ToolChoice } from "../run/decode/tool-choice.ts";
import { ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { decodeMessageHistory } from "./history.ts";
import type { MessagesRequest } from "./request.ts";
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
    await tools.addServer(
      { label, isAllowed: ({ name }) => use?.allowed_tools?.includes(name) ?? true },
      url,
      `mcp_servers[${index}]`,
    );
  }
  return tools;
}
