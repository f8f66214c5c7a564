/** The events of one output item. Items are never changed, so an event keeps what it said when it was made. */
import { randomBytes } from "node:crypto";
import type { Channel } from "../../../harmony/message.ts";
import type { Callee } from "../../model/conversation.ts";
import type { EventBody, OutputItem, OutputText, ReasoningText } from "./wire.ts";

export const newId = (prefix: string): string => `${prefix}_${randomBytes(16).toString("hex")}`;

const outputText = (text: string): OutputText => ({ type: "output_text", text, annotations: [], logprobs: [] });
const reasoningText = (text: string): ReasoningText => ({ type: "reasoning_text", text });

export function messageItem(channel: Channel): OutputItem {
  const empty = { status: "in_progress" as const, content: [] };
  if (channel === "analysis") return { type: "reasoning", id: newId("rs"), summary: [], ...empty };
  const phase = channel === "final" ? "final_answer" : "commentary";
  return { type: "message", id: newId("msg"), role: "assistant", phase, ...empty };
}

export function callItem({ kind, name }: Callee, containerId: string): OutputItem {
  const status = "in_progress";
  return kind === "function"
    ? { type: "function_call", id: newId("fc"), status, call_id: newId("call"), name, arguments: "" }
    : { type: "code_interpreter_call", id: newId("ci"), status, container_id: containerId, code: "", outputs: null };
}

export function withText(item: OutputItem, text: string): OutputItem {
  switch (item.type) {
    case "reasoning":
      return { ...item, content: [reasoningText(text)] };
    case "message":
      return { ...item, content: [outputText(text)] };
    case "function_call":
      return { ...item, arguments: text };
    case "code_interpreter_call":
      return { ...item, code: text };
  }
}

export function openingEvents(item: OutputItem, output_index: number): EventBody[] {
  const at = { item_id: item.id, output_index };
  const added: EventBody = { type: "response.output_item.added", output_index, item };
  if (item.type === "function_call") return [added];
  if (item.type === "code_interpreter_call")
    return [added, { type: "response.code_interpreter_call.in_progress", ...at }];
  const part = item.type === "message" ? outputText("") : reasoningText("");
  return [added, { type: "response.content_part.added", ...at, content_index: 0, part }];
}

export function deltaEvent({ type, id: item_id }: OutputItem, output_index: number, delta: string): EventBody {
  switch (type) {
    case "reasoning":
      return { type: "response.reasoning_text.delta", item_id, output_index, content_index: 0, delta };
    case "message":
      return { type: "response.output_text.delta", item_id, output_index, content_index: 0, delta, logprobs: [] };
    case "function_call":
      return { type: "response.function_call_arguments.delta", item_id, output_index, delta };
    case "code_interpreter_call":
      return { type: "response.code_interpreter_call_code.delta", item_id, output_index, delta };
  }
}

export function textDoneEvents(item: OutputItem, output_index: number, text: string): EventBody[] {
  const at = { item_id: item.id, output_index };
  const inPart = { ...at, content_index: 0 };
  switch (item.type) {
    case "reasoning":
      return [
        { type: "response.reasoning_text.done", ...inPart, text },
        { type: "response.content_part.done", ...inPart, part: reasoningText(text) },
      ];
    case "message":
      return [
        { type: "response.output_text.done", ...inPart, text, logprobs: [] },
        { type: "response.content_part.done", ...inPart, part: outputText(text) },
      ];
    case "function_call":
      return [{ type: "response.function_call_arguments.done", ...at, name: item.name, arguments: text }];
    case "code_interpreter_call":
      return [{ type: "response.code_interpreter_call_code.done", ...at, code: text }];
  }
}
