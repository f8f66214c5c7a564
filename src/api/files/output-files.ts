/** A tool's output files. They are stored before the client is told of them. */
import type { ToolResult } from "../../../tools/tool.ts";
import type { RunEvent } from "../../agent/events.ts";

export interface OutputFile {
  file_id: string;
  filename: string;
  bytes: number;
}

export type ResultWithFiles = ToolResult & { readonly made?: readonly OutputFile[] };

/** `made` lists the stored files of a `toolResult` event. */
export type EventWithFiles = RunEvent & { readonly made?: readonly OutputFile[] };

export const listMadeFiles = (event: RunEvent): EventWithFiles =>
  event.type === "toolResult" ? { ...event, made: (event.result as ResultWithFiles).made } : event;
