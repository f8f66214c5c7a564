/** `tool_search`, which loads tools that a request marks with `defer_loading` or does not have at all. */
import { isJsonObject, type Json, type JsonObject } from "../../../../harmony/message.ts";
import type { ClientTool } from "../../../model/conversation.ts";
import { parseJson } from "../../../parse-json.ts";
import type { ItemByType } from "../input.ts";
import type { ServedTool } from "../request-tools.ts";
import type { OutputItem } from "../wire.ts";
import { type CallWriter, newCall } from "./client-calls.ts";

export const TOOL_SEARCH = { kind: "function", name: "tool_search" } as const;

const QUERY: JsonObject = { type: "object", properties: { query: { type: "string" } }, required: ["query"] };

/** A search that the client runs is a function to the model. */
export const searchTool = ({ description, parameters }: Extract<ServedTool, { type: "tool_search" }>): ClientTool => ({
  ...TOOL_SEARCH,
  description: description ?? "Finds further tools, and loads them.",
  parameters: parameters ?? QUERY,
  convertInput: (input) => (isJsonObject(parseJson(input)) ? input : { mistake: "the arguments are no JSON object" }),
});

export const writeSearchCall: CallWriter = (input) => [
  { ...newCall("tool_search_call"), execution: "client", arguments: parseJson(input) as JsonObject },
];

/** The server does not search: it shows the model every tool. Clients take calls only to tools that an item has loaded. */
export function writeLoadedTools(tools: readonly ServedTool[]): OutputItem[] {
  if (tools.length === 0) return [];
  const onServer = { call_id: null, execution: "server" } as const;
  return [
    { ...newCall("tool_search_call"), ...onServer, arguments: {} },
    { ...newCall("tool_search_output"), ...onServer, tools: [...tools] as JsonObject[] },
  ];
}

export function readSearchOutput({ tools }: ItemByType<"tool_search_output">): string {
  const names = tools.flatMap(listNames);
  return names.length === 0 ? "No tool was found." : `You can now call: ${names.join(", ")}.`;
}

function listNames(tool: Json): string[] {
  if (!isJsonObject(tool)) return [];
  const name = [tool.name, tool.server_label, tool.type].find((it) => typeof it === "string") ?? "";
  return Array.isArray(tool.tools) ? tool.tools.flatMap(listNames).map((member) => `${name}.${member}`) : [name];
}
