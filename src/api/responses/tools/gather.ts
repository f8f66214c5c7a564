/** Finds all of a request's tools: those in `tools`, and those that items of its history have added. */
import type { JsonObject } from "../../../../harmony/message.ts";
import { endsStep, yieldToEventLoop } from "../../../model/event-loop.ts";
import { MAX_TOOLS, type OtherTool, tooMany } from "../../run/decode/fields.ts";
import type { StoredItem } from "../input.ts";
import type { ValidRequest } from "../request.ts";
import { type ServedTool, TOOL } from "../request-tools.ts";

/** One tool. A namespace has one entry for each member, since items add members one at a time. */
export interface ToolEntry {
  readonly tool: Exclude<ServedTool, { type: "namespace" }> | OtherTool;
  readonly namespace?: Extract<ServedTool, { type: "namespace" }>;
  readonly param: string;
}

export interface GatheredTools {
  readonly requested: readonly ToolEntry[];
  /** From items. Where the request has a tool of the same name, it is not among them. */
  readonly added: readonly ToolEntry[];
  /** The types of the tools in items that cannot be served. */
  readonly unserved: readonly string[];
  /** Deferred tools that the model is shown, and that no item has loaded yet. */
  readonly newlyLoaded: readonly ServedTool[];
}

export async function gatherTools({ tools }: ValidRequest, items: readonly StoredItem[]): Promise<GatheredTools> {
  const given = (tools ?? []).flatMap((tool, at) => toEntries(tool, `tools[${at}]`));
  const { entries, unserved } = await readItemTools(items);
  const search = [...given, ...entries.values()].map(({ tool }) => tool).find((tool) => tool.type === "tool_search");
  const isWaiting = (entry: ToolEntry): boolean =>
    "defer_loading" in entry.tool && entry.tool.defer_loading === true && !entries.has(toKey(entry));
  // Without a search, a deferred tool could never be loaded, so it is shown like any other.
  const requested = search?.execution === "client" ? given.filter((entry) => !isWaiting(entry)) : given;
  const requestedKeys = new Set(requested.map(toKey));
  return {
    requested,
    added: [...entries.values()].filter((entry) => !requestedKeys.has(toKey(entry))),
    unserved,
    newlyLoaded: search === undefined ? [] : groupByNamespace(requested.filter(isWaiting)),
  };
}

/** A later item replaces a tool of the same name. */
async function readItemTools(
  items: readonly StoredItem[],
): Promise<{ entries: Map<string, ToolEntry>; unserved: string[] }> {
  const entries = new Map<string, ToolEntry>();
  const unserved: string[] = [];
  const listed = items.flatMap((item): readonly JsonObject[] =>
    item.type === "additional_tools" || item.type === "tool_search_output" ? item.tools : [],
  );
  if (listed.length > MAX_TOOLS) throw tooMany("tools", MAX_TOOLS);
  for (const [index, given] of listed.entries()) {
    if (endsStep(index)) await yieldToEventLoop(listed.length);
    const tool = TOOL.safeParse(given).data;
    if (tool === undefined || tool.type === "other") unserved.push(typeof given.type === "string" ? given.type : "");
    else for (const entry of toEntries(tool, "input")) entries.set(toKey(entry), entry);
  }
  return { entries, unserved };
}

const toEntries = (tool: ServedTool | OtherTool, param: string): ToolEntry[] =>
  tool.type === "namespace"
    ? tool.tools.map((member, at) => ({ tool: member, namespace: tool, param: `${param}.tools[${at}]` }))
    : [{ tool, param }];

function toKey({ tool, namespace }: ToolEntry): string {
  if ("name" in tool) return `${namespace?.name ?? "functions"}.${tool.name}`;
  return tool.type === "mcp" ? `mcp ${tool.server_label}` : tool.type;
}

/** A namespace stands for all of its members. */
const groupByNamespace = (entries: readonly ToolEntry[]): ServedTool[] => [
  ...new Set(entries.flatMap(({ tool, namespace }) => namespace ?? (tool.type === "other" ? [] : tool))),
];
