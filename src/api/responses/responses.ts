import type { RunEvent, RunResult } from "../../agent/events.ts";
import type { RunRequest } from "../../agent/harmony-context.ts";
import { type Backend, secondsOf } from "../backend.ts";
import { decodeRequest, validateRequest } from "./decode.ts";
import { ResponseEncoder } from "./encoder.ts";
import { newId } from "./items.ts";
import type { ValidRequest } from "./request.ts";
import { usageOf } from "./usage.ts";
import type { ModelResponse, ResponseEvent } from "./wire.ts";

/** Rejects a request that cannot be served. From then on, whatever happens is told by the last event. */
export async function startResponse(
  backend: Backend,
  body: unknown,
  signal?: AbortSignal,
): Promise<AsyncGenerator<ResponseEvent>> {
  const { agent, log, now } = backend;
  const request = validateRequest(body);
  const run = decodeRequest(request, agent.parts, now().toISOString().slice(0, 10));
  const initial = initialResponse(backend, request, run);
  const onSettled = (result: RunResult): void => {
    const entry = {
      response: initial.id,
      model: initial.model,
      ...result.end,
      cache_rule: result.cacheRule,
      usage: usageOf(result),
    };
    log[result.end.reason === "failed" ? "error" : "info"](entry, "run settled");
  };
  const events = await agent.start(run, { signal, onSettled });
  return encodeAll(events, new ResponseEncoder(initial, () => secondsOf(now())));
}

async function* encodeAll(events: AsyncIterable<RunEvent>, encoder: ResponseEncoder): AsyncGenerator<ResponseEvent> {
  let sequence = 0;
  for await (const event of events) {
    for (const body of encoder.encode(event)) yield Object.assign(body, { sequence_number: sequence++ });
  }
}

/** The unstreamed reply is the streamed one's last word, so the two cannot differ. */
export async function finalResponse(events: AsyncIterable<ResponseEvent>): Promise<ModelResponse> {
  let last: ResponseEvent | undefined;
  for await (last of events);
  if (last === undefined || !("response" in last)) throw new Error("The run ended without a terminal event.");
  return last.response;
}

function initialResponse({ agent, now }: Backend, request: ValidRequest, run: RunRequest): ModelResponse {
  const format = request.text?.format ?? { type: "text" };
  return {
    id: newId("resp"),
    object: "response",
    created_at: secondsOf(now()),
    completed_at: null,
    status: "in_progress",
    incomplete_details: null,
    error: null,
    model: agent.parts.model.name,
    output: [],
    usage: null,
    round_details: [],
    cache_rule: agent.parts.cacheRule,
    instructions: request.instructions ?? null,
    // Schemas steer the model but are not enforced, which `strict: false` tells the client.
    tools: (request.tools ?? []).map((tool) => (tool.type === "function" ? { ...tool, strict: false } : tool)),
    text: { format: format.type === "json_schema" ? { ...format, strict: false } : format },
    tool_choice: request.tool_choice ?? "auto",
    parallel_tool_calls: false,
    reasoning: { effort: run.conversation.effort, summary: null },
    temperature: run.sampling.temperature,
    top_p: run.sampling.topP,
    top_logprobs: 0,
    presence_penalty: 0,
    frequency_penalty: 0,
    max_output_tokens: request.max_output_tokens ?? null,
    max_tool_calls: request.max_tool_calls ?? null,
    truncation: "disabled",
    previous_response_id: null,
    store: false,
    background: false,
    service_tier: "default",
    metadata: request.metadata ?? {},
    safety_identifier: request.safety_identifier ?? null,
    prompt_cache_key: request.prompt_cache_key ?? null,
  };
}
