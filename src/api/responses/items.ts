/** The events of one output item. Items are never mutated, so an event that was already emitted stays valid. */
import type { Channel } from "../../../harmony/message.ts";
import type { ToolFunction } from "../../../tools/tool.ts";
import type { ClientCallee } from "../../model/conversation.ts";
import type { OutputFile } from "../files/output-files.ts";
import { countCodePoints } from "../run/citation-text.ts";
import { newId } from "../run/ids.ts";
import type { WireLogprob } from "../run/logprobs.ts";
import { ID_PREFIXES } from "./input.ts";
import type { ReasoningView } from "./reasoning-view.ts";
import { isServerCall, openItem, SERVER_TOOLS } from "./server-tools.ts";
import { newCall } from "./tools/client-calls.ts";
import { toShellAction } from "./tools/shell.ts";
import type { Annotation, EventBody, OutputItem, OutputText, ReasoningText, SummaryText } from "./wire.ts";

/** An item that is being written. */
export interface DraftItem {
  readonly item: OutputItem;
  readonly at: { readonly item_id: string; readonly output_index: number };
  readonly mode: ReasoningView["mode"];
  readonly texts: string[];
  readonly logprobs: WireLogprob[];
  readonly annotations: Annotation[];
}

export const outputText = (text: string, logprobs: WireLogprob[] = [], annotations: Annotation[] = []): OutputText => ({
  type: "output_text",
  text,
  annotations,
  logprobs,
});
const reasoningText = (text: string): ReasoningText => ({ type: "reasoning_text", text });
const summaryText = (text: string): SummaryText => ({ type: "summary_text", text });

export function messageItem(channel: Channel): OutputItem {
  const empty = { status: "in_progress" as const, content: [] };
  if (channel === "analysis") return { type: "reasoning", id: newId(ID_PREFIXES.reasoning), summary: [], ...empty };
  const phase = channel === "final" ? "final_answer" : "commentary";
  return { type: "message", id: newId(ID_PREFIXES.message), role: "assistant", phase, ...empty };
}

export function callItem({ kind, name, namespace }: ClientCallee): OutputItem {
  const callee = { name, ...(namespace !== undefined && { namespace }) };
  return kind === "function"
    ? { ...newCall("function_call"), ...callee, arguments: "" }
    : { ...newCall("custom_tool_call"), ...callee, input: "" };
}

export const listingItem = (server_label: string, functions: readonly ToolFunction[]): OutputItem => ({
  ...openItem("mcp_list_tools"),
  server_label,
  tools: functions.map(({ name, description = "", parameters, isReadOnly = false }) => ({
    name,
    description,
    input_schema: parameters,
    annotations: { read_only: isReadOnly },
  })),
});

/** Includes reasoning as plain text, even if the client is not shown it. */
export function finishedItem({ item, texts, logprobs, annotations }: DraftItem): OutputItem {
  const text = texts.join("");
  switch (item.type) {
    case "reasoning":
      return { ...item, content: [reasoningText(text)] };
    case "message":
      return { ...item, content: [outputText(text, logprobs, annotations)] };
    case "function_call":
    case "mcp_approval_request":
      return { ...item, arguments: text };
    case "custom_tool_call":
      return { ...item, input: text };
    default:
      return isServerCall(item) ? SERVER_TOOLS[item.type].withInput(item, text) : item;
  }
}

export function openingEvents({ item, at, mode }: DraftItem): EventBody[] {
  const added: EventBody = { type: "response.output_item.added", output_index: at.output_index, item };
  if ((isServerCall(item) && !SERVER_TOOLS[item.type].hasNoStatusEvents) || item.type === "mcp_list_tools")
    return [added, { type: `response.${item.type}.in_progress`, ...at } as EventBody];
  if (item.type === "message")
    return [added, { type: "response.content_part.added", ...at, content_index: 0, part: outputText("") }];
  if (item.type !== "reasoning" || mode === "hidden") return [added];
  return mode === "raw"
    ? [added, { type: "response.content_part.added", ...at, content_index: 0, part: reasoningText("") }]
    : [added, { type: "response.reasoning_summary_part.added", ...at, summary_index: 0, part: summaryText("") }];
}

export function deltaEvents({ item, at, mode }: DraftItem, delta: string, logprobs: WireLogprob[]): EventBody[] {
  const { item_id, output_index } = at;
  switch (item.type) {
    case "reasoning":
      if (mode === "hidden") return [];
      return mode === "raw"
        ? [{ type: "response.reasoning_text.delta", item_id, output_index, content_index: 0, delta }]
        : [{ type: "response.reasoning_summary_text.delta", item_id, output_index, summary_index: 0, delta }];
    case "message":
      return [{ type: "response.output_text.delta", item_id, output_index, content_index: 0, delta, logprobs }];
    case "function_call":
      return [{ type: "response.function_call_arguments.delta", item_id, output_index, delta }];
    case "custom_tool_call":
      return [{ type: "response.custom_tool_call_input.delta", item_id, output_index, delta }];
    default: {
      const input = isServerCall(item) ? SERVER_TOOLS[item.type].inputEvents : undefined;
      return input ? [{ type: `response.${input.name}.delta`, item_id, output_index, delta } as EventBody] : [];
    }
  }
}

export function textDoneEvents({ item, at, mode, texts, logprobs, annotations }: DraftItem): EventBody[] {
  const text = texts.join("");
  const inPart = { ...at, content_index: 0 };
  const inSummary = { ...at, summary_index: 0 };
  switch (item.type) {
    case "reasoning":
      if (mode === "hidden") return [];
      return mode === "raw"
        ? [
            { type: "response.reasoning_text.done", ...inPart, text },
            { type: "response.content_part.done", ...inPart, part: reasoningText(text) },
          ]
        : [
            { type: "response.reasoning_summary_text.done", ...inSummary, text },
            { type: "response.reasoning_summary_part.done", ...inSummary, part: summaryText(text) },
          ];
    case "message":
      return [
        { type: "response.output_text.done", ...inPart, text, logprobs },
        { type: "response.content_part.done", ...inPart, part: outputText(text, logprobs, annotations) },
      ];
    case "function_call":
      return [{ type: "response.function_call_arguments.done", ...at, name: item.name, arguments: text }];
    case "custom_tool_call":
      return [{ type: "response.custom_tool_call_input.done", ...at, input: text }];
    case "mcp_list_tools":
      return [{ type: "response.mcp_list_tools.completed", ...at }];
    case "shell_call":
      return toShellAction(text).commands.flatMap((command, command_index): EventBody[] => [
        { type: "response.shell_call_command.added", output_index: at.output_index, command_index, command: "" },
        { type: "response.shell_call_command.done", output_index: at.output_index, command_index, command },
      ]);
    default: {
      const input = isServerCall(item) ? SERVER_TOOLS[item.type].inputEvents : undefined;
      return input ? [{ type: `response.${input.name}.done`, ...at, [input.field]: text } as EventBody] : [];
    }
  }
}

export function annotate({ at, annotations }: DraftItem, annotation: Annotation): EventBody {
  const annotation_index = annotations.push(annotation) - 1;
  return { type: "response.output_text.annotation.added", ...at, content_index: 0, annotation_index, annotation };
}

/** One citation for each file whose path appears in the text, at its first occurrence. */
export function fileCitations(text: string, made: ReadonlyMap<string, OutputFile>, container_id: string): Annotation[] {
  return [...made.values()].flatMap(({ file_id, filename }) => {
    const path = [filename, filename.replaceAll(" ", "%20")]
      .map((name) => `/mnt/data/${name}`)
      .find((it) => text.includes(it));
    if (path === undefined) return [];
    const before = text.slice(0, text.indexOf(path));
    const start_index = countCodePoints(before.replace(/sandbox:$/, ""));
    const end_index = countCodePoints(before + path);
    return { type: "container_file_citation", container_id, file_id, filename, start_index, end_index };
  });
}
