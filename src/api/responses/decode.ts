import type { ConversationRequest } from "../../agent/harmony-context.ts";
import type { Conversation } from "../../model/conversation.ts";
import type { Backend } from "../backend.ts";
import { checkModel, dateOf, effortOf, formatOf, JSON_OBJECT, samplingOf } from "../decoding.ts";
import { invalid } from "../fields.ts";
import { History } from "../history.ts";
import { type Named, PYTHON, type ToolChoice, ToolSet } from "../tool-set.ts";
import { type StoredItem, textOf } from "./input.ts";
import type { ServedTool, ValidRequest } from "./request.ts";
import { type Context, contextOf, lostReasoning } from "./resolve.ts";

/** For a call that was cut short or never run. An empty result would tell the model that its code printed nothing. */
const NO_RESULT: string = "Error: this call has no result.";

export interface Decoded {
  readonly run: ConversationRequest;
  readonly context: Context;
  readonly omittedTools: readonly string[];
}

export async function decodeRequest(backend: Backend, request: ValidRequest): Promise<Decoded> {
  const { model, tools: permitted } = backend.agent.parts;
  checkModel(request.model, model);
  const tools = new ToolSet(permitted);
  for (const [index, tool] of (request.tools ?? []).entries()) {
    if (tool.type === "other") tools.omit(tool.given, `tools[${index}]`);
    else addTool(tools, tool, `tools[${index}]`);
  }

  const context = await contextOf(backend, request);
  const format = request.text?.format;
  const schemaFormat =
    format?.type === "json_object" ? JSON_OBJECT : format?.type === "json_schema" ? format : undefined;
  const conversation: Conversation = {
    ...(await historyOf(backend, request, context)).gathered,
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
  };
  return { run, context, omittedTools: tools.omitted };
}

function addTool(tools: ToolSet, tool: ServedTool, param: string, namespace?: string): void {
  switch (tool.type) {
    case "code_interpreter":
      tools.addBuiltin("python", param);
      break;
    case "function":
      tools.addFunction(tool, param, "parameters", namespace);
      break;
    case "custom":
      tools.addCustom(tool, tool.format?.type === "grammar" ? tool.format : undefined, param, namespace);
      break;
    case "namespace":
      tools.describeNamespace(tool.name, tool.description ?? "");
      for (const [index, member] of tool.tools.entries()) addTool(tools, member, `${param}.tools[${index}]`, tool.name);
  }
}

function choiceOf({ tool_choice: choice }: ValidRequest): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  const named = ({
    type,
    name,
    namespace,
  }: {
    type: string;
    name?: string | null;
    namespace?: string | null;
  }): Named => (type === "code_interpreter" ? { name: "python", isBuiltin: true } : { name: name ?? type, namespace });
  if (choice.type !== "allowed_tools") return { mode: "required", among: [named(choice)] };
  if (choice.tools === undefined) throw invalid("tool_choice.tools", "expected array");
  return { mode: choice.mode ?? "auto", among: choice.tools.map(named), lasts: true };
}

async function historyOf(backend: Backend, request: ValidRequest, { earlier, input }: Context): Promise<History> {
  const history = new History();
  history.instruct(request.instructions);
  const items = [...earlier, ...input];
  const lost = await lostReasoning(backend, items);
  for (const [index, item] of items.entries()) {
    const param = index < earlier.length ? "conversation" : `input[${index - earlier.length}].call_id`;
    for (const reasoning of lost.get(item) ?? []) addItem(history, reasoning, undefined, param);
    addItem(history, item, item.type === "message" ? nextAction(items, index) : undefined, param);
  }
  return history;
}

/** The model may reason again between a remark and its call. */
function nextAction(items: readonly StoredItem[], index: number): StoredItem | undefined {
  let next = index + 1;
  while (items[next]?.type === "reasoning") next += 1;
  return items[next];
}

function addItem(history: History, item: StoredItem, next: StoredItem | undefined, param: string): void {
  switch (item.type) {
    case "reasoning":
      for (const { text } of item.content) history.assistant("analysis", text);
      break;
    case "function_call":
      history.call(
        item.call_id,
        { kind: "function", name: item.name, namespace: item.namespace ?? undefined },
        item.arguments,
      );
      break;
    case "custom_tool_call":
      history.call(
        item.call_id,
        { kind: "custom", name: item.name, namespace: item.namespace ?? undefined },
        item.input,
      );
      break;
    case "function_call_output":
    case "custom_tool_call_output":
      history.result(item.call_id, textOf(item.output), param);
      break;
    case "code_interpreter_call":
      history.builtinCall(PYTHON, item.code ?? "", item.outputs?.map(({ logs }) => logs).join("\n") ?? NO_RESULT);
      break;
    case "message": {
      // Some clients drop `phase`. Taking a preamble for an answer would discard the reasoning before it.
      const isPreamble = item.phase ? item.phase === "commentary" : next?.type.endsWith("_call");
      if (item.role === "assistant") history.assistant(isPreamble ? "commentary" : "final", textOf(item.content));
      else if (item.role === "user") history.user(textOf(item.content));
      else history.instruct(textOf(item.content));
    }
  }
}
