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

const toKey = ({ name, server }: ToolName): string => JSON.stringify([server, name]);

function nameTool(tool: DeclaredTool): ToolName {
  if (tool.type === "other") return { name: tool.given };
  return tool.type === "mcp_toolset" ? { server: tool.mcp_server_name } : { name: tool.name ?? tool.type };
}

function nameChangedTool({ tool }: ToolChange): ToolName {
  if (tool.type === "tool_definition") return nameTool(tool.definition);
  return { name: "name" in tool ? tool.name : undefined, server: "server_name" in tool ? tool.server_name : undefined };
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
  /** The last change to each tool. A higher `order` came later. */
  readonly #changes: Map<string, { readonly order: number; readonly isOffered: boolean }> = new Map();
  #changeCount: number = 0;
  /** The request counts on a server-side tool search. There is none, so the model is shown what it could have found. */
  readonly #showsDeferred: boolean;

  constructor({ tools, tool_choice: choice }: MessagesRequest, messages: readonly LocatedMessage[]) {
    this.definitions = (tools ?? []).map((tool, index) => ({ tool, param: `tools[${index}]` }));
    this.#places = new Map(this.definitions.map(({ tool }, index) => [toKey(nameTool(tool)), index]));
    if (choice?.type === "tool") this.#change({ name: choice.name }, true);
    for (const { blocks } of messages) for (const { block, param } of blocks) this.#read(block, param);
    this.#showsDeferred = this.definitions.some(({ tool }) => tool.type === "other" && /^tool_search/.test(tool.given));
  }

  offers(tool: ToolName, isDeferred: boolean | null | undefined): boolean {
    const own = this.#changes.get(toKey(tool));
    const ofServer = tool.server === undefined ? undefined : this.#changes.get(toKey({ server: tool.server }));
    const last = (own?.order ?? 0) > (ofServer?.order ?? 0) ? own : ofServer;
    return last?.isOffered ?? (!isDeferred || this.#showsDeferred);
  }

  #read(block: InputBlock, param: string): void {
    if (block.type === "tool_addition" || block.type === "tool_removal") {
      if (block.tool.type === "tool_definition") this.#define(block.tool.definition, `${param}.tool.definition`);
      this.#change(nameChangedTool(block), block.type === "tool_addition");
    }
    for (const name of listLoadedNames(block)) this.#change({ name }, true);
  }

  /** A later definition takes the place of an earlier one. */
  #define(tool: DeclaredTool, param: string): void {
    const key = toKey(nameTool(tool));
    const place = this.#places.get(key) ?? this.definitions.length;
    this.#places.set(key, place);
    this.definitions[place] = { tool, param };
  }

  #change(tool: ToolName, isOffered: boolean): void {
    this.#changeCount += 1;
    this.#changes.set(toKey(tool), { order: this.#changeCount, isOffered });
  }
}

/** The deferred tools that a search has found. */
function listLoadedNames(block: InputBlock): string[] {
  if (block.type === "tool_search_tool_result")
    return "tool_references" in block.content ? block.content.tool_references.map((found) => found.tool_name) : [];
  const parts = block.type === "tool_result" ? (block.content ?? []) : [block];
  return parts.flatMap((part) => ("loads" in part && part.loads) || []);
}
