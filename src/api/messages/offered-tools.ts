/** Which tools a request offers where its messages end. Messages can define, load and withdraw tools. */
import type { LocatedMessage } from "./locate.ts";
import type { MessagesRequest } from "./request.ts";
import type { BlockByType, InputBlock } from "./request-blocks.ts";
import type { DeclaredTool } from "./request-tools.ts";

type ToolChange = BlockByType<"tool_addition" | "tool_removal">;

/** A tool by its name, a function of an MCP server by both, or all of a server's functions. */
interface ToolName {
  readonly name?: string | null;
  readonly server?: string;
}

interface LocatedTool {
  readonly tool: DeclaredTool;
  readonly param: string;
}

interface LastChange {
  readonly tool: ToolName;
  readonly isOffered: boolean;
  /** A higher one came later. */
  readonly order: number;
}

const toKey = ({ name, server }: ToolName): string => JSON.stringify([server, name]);

function nameTool(tool: DeclaredTool): ToolName {
  if (tool.type === "other") return { name: tool.given };
  return tool.type === "mcp_toolset" ? { server: tool.mcp_server_name } : { name: tool.name ?? tool.type };
}

function nameChangedTool({ tool }: ToolChange): ToolName {
  if (tool.type === "tool_definition") return nameTool(tool.definition);
  return { name: "name" in tool ? tool.name : undefined, server: "server_name" in tool ? tool.server_name : undefined };
}

function toReference({ name, server }: ToolName): object {
  if (server === undefined) return { type: "tool_reference", name };
  return { type: name ? "mcp_tool_reference" : "mcp_toolset_reference", server_name: server, name };
}

/** The tools are declared at the top of the prompt, so the model is also told of a change where it happened. */
export function describeToolChange(change: ToolChange): string {
  const { name, server } = nameChangedTool(change);
  const subject = name ? `The tool ${server ? `${server}.` : ""}${name} is` : `The tools of ${server} are`;
  return `${subject} ${change.type === "tool_addition" ? "now" : "no longer"} available.`;
}

export class OfferedTools {
  /** Whether offered or not. */
  readonly definitions: LocatedTool[];
  /** Where each tool is in `definitions`. */
  readonly #places: Map<string, number>;
  /** The last change to each tool. */
  readonly #changes: Map<string, LastChange> = new Map();
  /** The tools that messages have defined. */
  readonly #defined: Map<string, DeclaredTool> = new Map();
  /** The tool that `tool_choice` names is offered even if it is deferred. */
  readonly #chosen: string | undefined;
  #changeCount: number = 0;
  /** The request counts on a server-side tool search. There is none, so the model is shown what it could have found. */
  readonly #showsDeferred: boolean;

  constructor({ tools, tool_choice: choice }: MessagesRequest, messages: readonly LocatedMessage[]) {
    this.definitions = (tools ?? []).map((tool, index) => ({ tool, param: `tools[${index}]` }));
    this.#places = new Map(this.definitions.map(({ tool }, index) => [toKey(nameTool(tool)), index]));
    this.#chosen = choice?.type === "tool" ? choice.name : undefined;
    for (const { blocks } of messages) for (const { block, param } of blocks) this.#read(block, param);
    this.#showsDeferred = this.definitions.some(({ tool }) => tool.type === "other" && /^tool_search/.test(tool.given));
  }

  offers(tool: ToolName, isDeferred: boolean | null | undefined): boolean {
    const own = this.#changes.get(toKey(tool));
    const ofServer = tool.server === undefined ? undefined : this.#changes.get(toKey({ server: tool.server }));
    const last = (own?.order ?? 0) > (ofServer?.order ?? 0) ? own : ofServer;
    return last?.isOffered ?? (!isDeferred || this.#showsDeferred || tool.name === this.#chosen);
  }

  /** The blocks that lead from the request's `tools` to these, for a compaction block to carry. */
  listChanges(): object[] {
    const definitions = [...this.#defined.values()].map((tool) => ({
      type: "tool_addition",
      tool: { type: "tool_definition", definition: tool.type === "other" ? { type: tool.given } : tool },
    }));
    const changes = [...this.#changes.values()]
      .sort((one, other) => one.order - other.order)
      .map(({ tool, isOffered }) => ({ type: isOffered ? "tool_addition" : "tool_removal", tool: toReference(tool) }));
    return [...definitions, ...changes];
  }

  #read(block: InputBlock, param: string): void {
    if (block.type === "tool_addition" || block.type === "tool_removal") {
      if (block.tool.type === "tool_definition") this.#define(block.tool.definition, `${param}.tool.definition`);
      this.#change(nameChangedTool(block), block.type === "tool_addition");
    }
    if (block.type === "compaction")
      for (const [at, change] of (block.tool_changes ?? []).entries())
        this.#read(change, `${param}.tool_changes[${at}]`);
    for (const name of listLoadedNames(block)) this.#change({ name }, true);
  }

  /** A later definition takes the place of an earlier one. */
  #define(tool: DeclaredTool, param: string): void {
    const key = toKey(nameTool(tool));
    const place = this.#places.get(key) ?? this.definitions.length;
    this.#places.set(key, place);
    this.#defined.set(key, tool);
    this.definitions[place] = { tool, param };
  }

  #change(tool: ToolName, isOffered: boolean): void {
    this.#changeCount += 1;
    this.#changes.set(toKey(tool), { tool, isOffered, order: this.#changeCount });
  }
}

/** The deferred tools that a search has found. */
function listLoadedNames(block: InputBlock): string[] {
  if (block.type === "tool_search_tool_result")
    return "tool_references" in block.content ? block.content.tool_references.map((found) => found.tool_name) : [];
  if (block.type !== "tool_result" && !("loads" in block)) return [];
  const parts = block.type === "tool_result" ? (block.content ?? []) : [block];
  return parts.flatMap((part) => ("loads" in part && part.loads) || []);
}
