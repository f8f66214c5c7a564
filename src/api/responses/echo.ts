import { unixSeconds } from "../run/decode/common-fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import type { DecodedRequest } from "./decode.ts";
import type { ReasoningView } from "./reasoning-view.ts";
import type { ValidRequest } from "./request.ts";
import type { ServedTool } from "./request-tools.ts";
import type { ModelResponse } from "./wire.ts";

const echoTool = (tool: ServedTool): ServedTool =>
  tool.type === "function"
    ? {
        ...tool,
        description: tool.description ?? null,
        parameters: tool.parameters ?? null,
        strict: tool.strict ?? false,
      }
    : tool;

/** A response before it has any output: the request's settings, as they are applied. */
export function initialResponse(
  { services: { cacheRule, now } }: KeyScope,
  request: ValidRequest,
  { model, run, context, omittedTools }: DecodedRequest,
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
    error: null,
    model: model.name,
    output: [],
    usage: null,
    round_details: [],
    cache_rule: cacheRule,
    instructions: request.instructions ?? null,
    tools: (request.tools ?? []).flatMap((tool) =>
      tool.type === "other" || omittedTools.includes(tool.type) ? [] : [echoTool(tool)],
    ),
    text: { format: request.text?.format ?? { type: "text" } },
    tool_choice: request.tool_choice ?? "auto",
    parallel_tool_calls: false,
    reasoning: { effort: run.source.conversation.effort, summary: view.mode === "summary" ? "detailed" : null },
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
