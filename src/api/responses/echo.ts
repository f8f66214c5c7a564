/** A response before it has any output: the request's settings, as they are applied. */
import { unixSeconds } from "../run/decode/common-fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import type { DecodedRequest } from "./decode.ts";
import type { TextFormat } from "./input/text-format.ts";
import type { ReasoningView } from "./reasoning-view.ts";
import type { ValidRequest } from "./request.ts";
import type { ServedTool } from "./request-tools.ts";
import type { ModelResponse } from "./wire.ts";

// The Open Responses schema requires in a response the fields that a request may leave out.
const echoTool = (tool: ServedTool): ServedTool =>
  tool.type === "function"
    ? {
        ...tool,
        description: tool.description ?? null,
        parameters: tool.parameters ?? null,
        strict: tool.strict ?? false,
      }
    : tool;

const echoFormat = (format: TextFormat): TextFormat =>
  format.type === "json_schema"
    ? { ...format, description: format.description ?? null, strict: format.strict ?? false }
    : format;

const echoToolChoice = ({ tool_choice: choice }: ValidRequest): ValidRequest["tool_choice"] =>
  typeof choice === "object" && choice?.type === "allowed_tools"
    ? { ...choice, mode: choice.mode ?? "auto" }
    : (choice ?? "auto");

export function initialResponse(
  { services: { now } }: KeyScope,
  request: ValidRequest,
  { model, run, context, servedTools, format }: DecodedRequest,
  view: ReasoningView,
): ModelResponse {
  const mark = context.lineage.conversation;
  return {
    id: newId("resp"),
    object: "response",
    created_at: unixSeconds(now()),
    completed_at: null,
    status: "in_progress",
    incomplete_details: null,
    answer_forced: null,
    truncated: null,
    error: null,
    model: model.name,
    output: [],
    usage: null,
    round_details: [],
    cache_rule: model.cacheRule,
    receipt: null,
    instructions: request.instructions ?? null,
    tools: servedTools.map(echoTool),
    text: { format: echoFormat(format), verbosity: request.text?.verbosity ?? "medium" },
    tool_choice: echoToolChoice(request),
    parallel_tool_calls: request.parallel_tool_calls ?? true,
    reasoning: {
      effort: run.source.conversation.effort,
      summary: view.mode === "summary" ? "detailed" : null,
      // Whatever the request asks for, the format keeps only this turn's reasoning.
      context: "current_turn",
    },
    temperature: run.sampling.temperature,
    top_p: run.sampling.topP,
    top_logprobs: run.topLogprobs ?? 0,
    presence_penalty: run.sampling.presencePenalty,
    frequency_penalty: run.sampling.frequencyPenalty,
    max_output_tokens: request.max_output_tokens ?? null,
    max_tool_calls: request.max_tool_calls ?? null,
    truncation: request.truncation ?? "disabled",
    previous_response_id: request.previous_response_id ?? null,
    conversation: mark === undefined ? null : { id: mark.id },
    store: request.store ?? true,
    background: request.background ?? false,
    service_tier: "default",
    metadata: request.metadata ?? {},
    safety_identifier: request.safety_identifier ?? null,
    prompt_cache_key: request.prompt_cache_key ?? null,
  };
}
