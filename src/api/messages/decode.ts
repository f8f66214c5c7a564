import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ConversationRequest } from "../../agent/harmony-context.ts";
import type { Conversation } from "../../model/conversation.ts";
import type { Backend } from "../backend.ts";
import { checkModel, dateOf, effortOf, formatOf, samplingOf } from "../decoding.ts";
import { type ToolChoice, ToolSet } from "../tool-set.ts";
import { historyOf } from "./history.ts";
import type { MessagesRequest } from "./request.ts";

/** The model has three efforts and no budget. These are where a budget in tokens changes from one to the next. */
const MEDIUM_BUDGET: number = 4096;
const HIGH_BUDGET: number = 16_384;

export function decodeMessages(
  { agent, now, seal }: Backend,
  request: MessagesRequest,
): { run: ConversationRequest; omittedTools: readonly string[] } {
  const { model } = agent.parts;
  checkModel(request.model, model);
  const tools = new ToolSet(agent.parts.tools);
  for (const [index, tool] of (request.tools ?? []).entries()) {
    if (tool.type === "other") tools.omit(tool.given, `tools[${index}]`);
    else if ("input_schema" in tool)
      tools.addFunction({ ...tool, parameters: tool.input_schema }, `tools[${index}]`, "input_schema");
    else tools.addBuiltin("python", `tools[${index}]`);
  }

  const format = request.output_config?.format ?? request.output_format ?? undefined;
  const conversation: Conversation = {
    ...historyOf(request, seal),
    ...tools.toolbox(choiceOf(request)),
    date: dateOf(now()),
    effort: effortFor(request),
    responseFormat: format && formatOf({ name: "response", schema: format.schema }, "output_config.format.schema"),
  };
  const run: ConversationRequest = {
    source: { kind: "conversation", conversation },
    sampling: samplingOf(request, model),
    stopSequences: request.stop_sequences ?? [],
    maxOutputTokens: request.max_tokens,
    needsObjectArguments: true,
  };
  return { run, omittedTools: tools.omitted };
}

function effortFor({ output_config: config, thinking }: MessagesRequest): ReasoningEffort {
  if (config?.effort) return effortOf(config.effort);
  const budget = thinking?.type === "disabled" ? 0 : (thinking?.budget_tokens ?? MEDIUM_BUDGET);
  return budget < MEDIUM_BUDGET ? "low" : budget < HIGH_BUDGET ? "medium" : "high";
}

function choiceOf({ tool_choice: choice, tools }: MessagesRequest): ToolChoice {
  if (choice?.type !== "tool") return { mode: choice?.type === "any" ? "required" : (choice?.type ?? "auto") };
  const { name } = choice;
  const isPython = name === "code_execution" && !tools?.some((tool) => "name" in tool && tool.name === name);
  return { mode: "required", among: [isPython ? { name: "python", isBuiltin: true } : { name }] };
}
