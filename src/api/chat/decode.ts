import { isBuiltinTool } from "../../../harmony/strings.ts";
import type { RunRequest } from "../../agent/request.ts";
import { type Conversation, PYTHON } from "../../model/conversation.ts";
import { Attachments, type MessagePart } from "../files/attachments.ts";
import { decodeEffort, decodeFormat, decodeSampling, isoDate, JSON_OBJECT } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { History, parseVisit } from "../run/decode/history.ts";
import { type ChosenTool, type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import type { ChatRequest, EarlierCall, NamedTool, UserContent } from "./request.ts";

export async function decodeChat(
  scope: KeyScope,
  model: ServedModel,
  request: ChatRequest,
): Promise<{ run: RunRequest; omittedTools: readonly string[] }> {
  const choices = request.n ?? 1;
  if (choices > 1 && (request.builtin_tools?.length || request.web_search_options)) {
    const param = request.web_search_options ? "web_search_options" : "builtin_tools";
    throw invalid(param, "they cannot be used with n above 1");
  }

  const tools = new ToolSet(scope.services);
  if (request.web_search_options) tools.addBuiltin("browser", "web_search_options");
  for (const [index, name] of (request.builtin_tools ?? []).entries()) {
    if (isBuiltinTool(name)) tools.addBuiltin(name, `builtin_tools[${index}]`);
    else await tools.addServer({ label: name }, undefined, `builtin_tools[${index}]`);
  }
  for (const [index, tool] of (request.tools ?? []).entries()) {
    if (tool.type === "other") tools.omit(tool.given, `tools[${index}]`);
    else if (tool.type === "function") tools.addFunction(tool.function, `tools[${index}].function`, "parameters");
    else {
      const { format } = tool.custom;
      tools.addCustom(tool.custom, format?.type === "grammar" ? format.grammar : undefined, `tools[${index}].custom`);
    }
  }

  const format = request.response_format;
  const schemaFormat =
    format?.type === "json_schema" ? format.json_schema : format?.type === "json_object" ? JSON_OBJECT : undefined;
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const history = await decodeHistory(request, attachments);
  const conversation: Conversation = {
    ...history.gathered,
    ...tools.toolbox(decodeToolChoice(request)),
    date: isoDate(scope.services.now()),
    effort: decodeEffort(request.reasoning_effort),
    responseFormat: schemaFormat && decodeFormat(schemaFormat, "response_format.json_schema.schema"),
  };
  const run: RunRequest = {
    source: { kind: "conversation", conversation },
    choices,
    sampling: decodeSampling(request, model),
    stopSequences: request.stop ?? [],
    topLogprobs: request.logprobs || request.top_logprobs ? (request.top_logprobs ?? 0) : undefined,
    maxOutputTokens: request.max_completion_tokens ?? request.max_tokens ?? undefined,
    maxReasoningTokens: request.thinking_token_budget,
    tools: tools.request(history, attachments),
  };
  return { run, omittedTools: tools.omitted };
}

function decodeToolChoice({ tool_choice: choice }: ChatRequest): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  const named = (tool: NamedTool): ChosenTool => ({ name: (tool.function ?? tool.custom)?.name ?? tool.type });
  const allowed = choice.allowed_tools;
  return allowed
    ? { mode: allowed.mode, among: allowed.tools.map(named), lasts: true }
    : { mode: "required", among: [named(choice)] };
}

async function decodeHistory({ messages }: ChatRequest, attachments: Attachments): Promise<History> {
  const history = new History();
  for (const [index, message] of messages.entries()) {
    if (message.role === "tool")
      history.result(message.tool_call_id, message.content, `messages[${index}].tool_call_id`);
    else if (message.role === "user")
      history.user(await attachments.textOf(decodeParts(message.content, `messages[${index}].content`)));
    else if (message.role !== "assistant") history.instruct(message.content);
    else {
      history.assistant("analysis", message.reasoning || message.reasoning_content);
      for (const call of message.builtin_calls ?? []) addBuiltinCall(history, call);
      history.assistant(message.tool_calls?.length ? "commentary" : "final", message.content || message.refusal);
      for (const call of message.tool_calls ?? []) {
        if (call.type === "custom")
          history.call(call.id, { kind: "custom", name: call.custom.name }, call.custom.input);
        else history.call(call.id, { kind: "function", name: call.function.name }, call.function.arguments);
      }
    }
  }
  return history;
}

function decodeParts(content: UserContent, param: string): MessagePart[] {
  if (typeof content === "string") return [content];
  return content.map((part, at) => ("file" in part ? { file: part.file, param: `${param}[${at}].file` } : part.text));
}

function addBuiltinCall(history: History, { name, input, output, failed, url, urls }: EarlierCall): void {
  const [namespace = "", member] = name.split(".");
  if (namespace === "browser")
    history.browserCall({ visit: parseVisit(member, input, url), wasShown: !failed, input, output, urls });
  else history.builtinCall(member === undefined ? PYTHON : { kind: "builtin", namespace, name: member }, input, output);
}
