/** Streams one response, and keeps its output up to date. */
import { EventSourceParserStream } from "eventsource-parser/stream";
import type { ModelResponse, OutputItem, ResponseEvent } from "../../api/responses/wire.ts";
import { callApi } from "../api.ts";

export async function* streamEvents(request: object, signal: AbortSignal): AsyncGenerator<ResponseEvent> {
  const body = JSON.stringify({ ...request, stream: true });
  const reply = await callApi("responses", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
    signal,
  });
  const text = (reply.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream());
  const reader = text.pipeThrough(new EventSourceParserStream()).getReader();
  for (let step = await reader.read(); !step.done; step = await reader.read())
    if (step.value.data !== "[DONE]") yield JSON.parse(step.value.data);
}

/** Returns a new response, or the same one if the event changes nothing that is shown. */
export function applyEvent(response: ModelResponse | undefined, event: ResponseEvent): ModelResponse | undefined {
  if ("response" in event) return event.response;
  if (response === undefined || !("output_index" in event)) return response;
  const open = response.output[event.output_index];
  const item = "item" in event ? event.item : open && "delta" in event && appendText(open, event.delta);
  return item ? { ...response, output: response.output.toSpliced(event.output_index, 1, item) } : response;
}

function appendText(item: OutputItem, delta: string): OutputItem {
  if (item.type === "reasoning")
    return { ...item, content: [{ type: "reasoning_text", text: (item.content[0]?.text ?? "") + delta }] };
  if (item.type === "message") {
    const text = (item.content[0]?.text ?? "") + delta;
    return { ...item, content: [{ type: "output_text", text, annotations: [], logprobs: [] }] };
  }
  if (item.type === "code_interpreter_call") return { ...item, code: item.code + delta };
  return item.type === "mcp_call" ? { ...item, arguments: item.arguments + delta } : item;
}
