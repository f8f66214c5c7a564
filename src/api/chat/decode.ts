import type { BuiltinTool, ReasoningEffort } from "../../../harmony/message.ts";
import { isBuiltinTool } from "../../../harmony/strings.ts";
import type { RunRequest } from "../../agent/request.ts";
import { HOSTED_SHELL } from "../../model/coding/trained-tools.ts";
import type { Conversation } from "../../model/conversation.ts";
import { Attachments } from "../files/attachments.ts";
import { decodeSampling, isoDate } from "../run/decode/common-fields.ts";
import { invalid } from "../run/decode/fields.ts";
import { locationHint, verbosityHint } from "../run/decode/hints.ts";
import { History } from "../run/decode/history.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import { type ChosenTool, type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import type { KeyScope, ServedModel } from "../run/scope.ts";
import { decodeAnswerFormat } from "./answer-format.ts";
import { addChatMessages, readAnswerText } from "./history.ts";
import type { ChatRequest, NamedTool } from "./request.ts";
import type { ChatMessage } from "./request-messages.ts";
import { restoreReasoning } from "./stored-reasoning.ts";

/** The tool types with which Groq offers gpt-oss its built-in tools. */
const GROQ_TOOLS: ReadonlyMap<string, BuiltinTool> = new Map([
  ["browser_search", "browser"],
  ["code_interpreter", "python"],
]);

/** gpt-oss's model card tells users to set the effort with this line in the system prompt. */
const EFFORT_LINE: RegExp = /^Reasoning: (low|medium|high)$/m;

export async function decodeChat(
  scope: KeyScope,
  model: ServedModel,
  request: ChatRequest,
): Promise<{ run: RunRequest; omittedTools: readonly string[] }> {
  const tools = await decodeChatTools(scope, request);
  const attachments = new Attachments(scope.files, scope.services.settings.attachmentsMb);
  const { messages, answerStart } = splitAnswerStart(request);
  const history = new History();
  history.instruct(verbosityHint(request.verbosity));
  history.instruct(locationHint(request.web_search_options?.user_location?.approximate));
  const toolbox = tools.toolbox(decodeToolChoice(request));
  const hasServerTools = toolbox.builtins.length > 0 || tools.listings.size > 0;
  await addChatMessages(history, await restoreReasoning(scope, messages, hasServerTools), attachments);

  const { instructions, turns } = history.gathered;
  const reasoning = readReasoningSettings(request);
  const statedEffort = instructions?.match(EFFORT_LINE)?.[1] as ReasoningEffort | undefined;
  const conversation: Conversation = {
    instructions,
    turns,
    answerStart,
    ...toolbox,
    date: isoDate(scope.services.now()),
    effort: reasoning.effort ?? statedEffort ?? "medium",
    responseFormat: decodeAnswerFormat(request),
  };
  const { max_completion_tokens, max_tokens, max_output_tokens, max_new_tokens, n_predict } = request;
  const run: RunRequest = {
    source: { kind: "conversation", conversation },
    choices: request.n ?? 1,
    sampling: decodeSampling(request, model),
    stopSequences: request.stop ?? [],
    topLogprobs: request.logprobs || request.top_logprobs ? (request.top_logprobs ?? 0) : undefined,
    maxOutputTokens:
      max_completion_tokens ?? max_tokens ?? max_output_tokens ?? max_new_tokens ?? n_predict ?? undefined,
    maxReasoningTokens: reasoning.budgetTokens,
    takesOneCall: request.parallel_tool_calls === false,
    tools: tools.request(history, attachments),
  };
  return { run, omittedTools: tools.omitted };
}

/** Takes the text off a last message that the model is to go on from. */
function splitAnswerStart(request: ChatRequest): { messages: readonly ChatMessage[]; answerStart?: string } {
  const { messages, continue_final_message: continues } = request;
  const last = messages.at(-1);
  if (last?.role === "assistant" && (continues || last.prefix)) {
    const rest = { ...last, content: last.content?.filter(({ type }) => type !== "text"), refusal: null };
    return { messages: [...messages.slice(0, -1), rest], answerStart: readAnswerText(last) || undefined };
  }
  if (continues) throw invalid("continue_final_message", "the last message must be the assistant's");
  if (request.add_generation_prompt === false)
    throw invalid("add_generation_prompt", "it can be false only with continue_final_message");
  return { messages };
}

async function decodeChatTools(scope: KeyScope, request: ChatRequest): Promise<ToolSet> {
  const tools = new ToolSet(scope);
  async function addServerTool(name: string, param: string): Promise<void> {
    if ((request.n ?? 1) > 1) throw invalid(param.replace(/\[.*/, ""), "they cannot be used with n above 1");
    if (isBuiltinTool(name)) tools.addBuiltin(name, param);
    else if (name === HOSTED_SHELL) tools.addShell(param);
    else await tools.addServer({ label: name }, undefined, param);
  }

  if (request.web_search_options) await addServerTool("browser", "web_search_options");
  for (const [index, name] of (request.builtin_tools ?? []).entries())
    await addServerTool(name, `builtin_tools[${index}]`);
  for (const [index, tool] of (request.tools ?? []).entries()) {
    const param = `tools[${index}]`;
    if (tool.type === "function") tools.addFunction(tool.function, `${param}.function`, "parameters");
    else if (tool.type === "custom") {
      const { format } = tool.custom;
      tools.addCustom(tool.custom, format?.type === "grammar" ? format.grammar : undefined, `${param}.custom`);
    } else {
      const builtin = GROQ_TOOLS.get(tool.given);
      if (builtin !== undefined && scope.services.tools.has(builtin)) await addServerTool(builtin, param);
      else tools.omit(tool.given, param, builtin);
    }
  }
  return tools;
}

function decodeToolChoice({ tool_choice: choice }: ChatRequest): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  const named = (tool: NamedTool): ChosenTool => ({ name: (tool.function ?? tool.custom)?.name ?? tool.type });
  const allowed = choice.allowed_tools;
  return allowed
    ? { mode: allowed.mode, among: allowed.tools.map(named), lasts: true }
    : { mode: "required", among: [named(choice)] };
}
