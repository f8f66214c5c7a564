/** The wire form of each tool that the runtime runs: how a request asks for it, and the blocks of a call to it. */
import type { JsonObject } from "../../../harmony/message.ts";
import type { ToolResult } from "../../../tools/tool.ts";
import { PYTHON, type ServerCallee, serverToolName } from "../../model/conversation.ts";
import type { OutputFile } from "../files/output-files.ts";
import { invalid } from "../run/decode/fields.ts";
import { argumentText, type History, joinParts, parseCallInput, parseVisit } from "../run/decode/history.ts";
import type { ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import type { Seal } from "../run/seal.ts";
import type { OfferedTools } from "./offered-tools.ts";
import type { MessagesRequest } from "./request.ts";
import type { BlockByType, InputBlock } from "./request-blocks.ts";
import type { DeclaredTool } from "./request-tools.ts";
import type { Block, ServerUse } from "./wire.ts";

/** Why a call never ran. It still gets an error result, so that the client can send the message back unchanged. */
export type SkipReason = "unavailable" | "too_many_requests";

export interface EndedCall {
  readonly callee: ServerCallee;
  readonly use: ServerUse;
  readonly input: string;
  readonly outcome: ToolResult | SkipReason;
  readonly made?: readonly OutputFile[];
  readonly seal: Seal;
  readonly now: Date;
}

interface Declaration {
  readonly tools: ToolSet;
  readonly param: string;
  readonly request: MessagesRequest;
  readonly offered: OfferedTools;
}

interface Replay {
  readonly history: History;
  readonly seal: Seal;
  /** The message's `server_tool_use` blocks, by id. */
  readonly uses: ReadonlyMap<string, BlockByType<"server_tool_use">>;
  readonly param: string;
}

interface WireForm<Declared extends DeclaredTool = DeclaredTool, Sent extends InputBlock = InputBlock> {
  /** The runtime's name for the tool and its function. Undefined for the fallback, which handles all other tools. */
  readonly serves?: { readonly tool: string; readonly name?: string };
  /** The property that holds the input, for a tool that takes text. */
  readonly textProperty?: string;
  /** If defined, the call is sent only after it has ended, with this input. */
  inputAtEnd?(call: EndedCall): JsonObject;
  declare(declared: Declared, declaration: Declaration): void | Promise<void>;
  use(callee: ServerCallee): ServerUse;
  result(call: EndedCall): Block;
  /** Adds a block that a client sent back to the history. */
  replay(block: Sent, replay: Replay): void;
}

const serverUse = (name: string): ServerUse => ({
  type: "server_tool_use",
  id: newId("srvtoolu"),
  name,
  input: {},
  caller: { type: "direct" },
});

const python: WireForm<DeclaredTool, BlockByType<"server_tool_use" | "code_execution_tool_result">> = {
  serves: { tool: "python" },
  textProperty: "code",
  declare: (_declared, { tools, param }) => tools.addBuiltin("python", param),
  use: () => serverUse("code_execution"),
  result({ use, outcome, made = [] }) {
    const block = { type: "code_execution_tool_result", tool_use_id: use.id } as const;
    if (typeof outcome === "string")
      return { ...block, content: { type: "code_execution_tool_result_error", error_code: outcome } };
    const { output, failed } = outcome;
    const [stdout, stderr] = failed ? ["", output] : [output, ""];
    const content = made.map(({ file_id }) => ({ type: "code_execution_output", file_id }));
    return {
      ...block,
      content: { type: "code_execution_result", stdout, stderr, return_code: failed ? 1 : 0, content },
    };
  },
  replay(block, { history, param }) {
    if (block.type === "server_tool_use") return history.call(block.id, PYTHON, argumentText(block.input.code));
    const { content } = block;
    const text = "error_code" in content ? `Error: ${content.error_code}` : content.stdout + content.stderr;
    history.result(block.tool_use_id, text, `${param}.tool_use_id`);
  },
};

type BrowserForm = WireForm<
  Extract<DeclaredTool, { type: `web_${string}` }>,
  BlockByType<"server_tool_use" | "web_search_tool_result" | "web_fetch_tool_result">
>;

/** The API has two tools for the one browser. A call is sent after it ends, since only then is its URL known. */
function browser(wireName: "web_search" | "web_fetch"): BrowserForm {
  const isSearch = wireName === "web_search";
  return {
    serves: { tool: "browser", name: isSearch ? "search" : "open" },
    inputAtEnd: (call) => ({ ...parseCallInput(call.input), ...(!isSearch && { url: visitedUrl(call) }) }),
    declare: ({ type, allowed_domains, blocked_domains, max_uses }, { tools, param }) =>
      tools.offerBrowser(type, param, {
        allowedDomains: allowed_domains ?? undefined,
        blockedDomains: blocked_domains ?? undefined,
        [isSearch ? "maxSearches" : "maxFetches"]: max_uses ?? undefined,
      }),
    use: () => serverUse(wireName),
    result(call) {
      const { callee, use, outcome } = call;
      const block = (content: object): Block => ({ type: `${wireName}_tool_result`, tool_use_id: use.id, content });
      const error = (error_code: string): Block => block({ type: `${wireName}_tool_result_error`, error_code });
      if (typeof outcome === "string") return error(outcome);
      if (outcome.isOverLimit) return error("max_uses_exceeded");
      if (outcome.failed) return error(callee.name === "open" ? "url_not_accessible" : "unavailable");
      return block(isSearch ? searchResults(outcome, call.seal) : fetchResult(outcome, call));
    },
    replay: replayBrowsing,
  };
}

function visitedUrl({ callee, input, outcome }: EndedCall): string {
  const visit = typeof outcome === "string" ? parseVisit(callee.name, input) : outcome.visit;
  return visit !== undefined && "url" in visit ? visit.url : "";
}

/** The text that the model read is encrypted into the first result, so that the client sends it back. */
const searchResults = ({ output, sources = [] }: ToolResult, seal: Seal): object =>
  sources.map(({ url, title }, index) => ({
    ...{ type: "web_search_result", url, title, page_age: null },
    encrypted_content: seal.encrypt(index === 0 ? output : ""),
  }));

function fetchResult({ output, sources = [] }: ToolResult, call: EndedCall): object {
  const source = { type: "text", media_type: "text/plain", data: output };
  const content = { type: "document", title: sources[0]?.title ?? null, citations: { enabled: true }, source };
  return { type: "web_fetch_result", url: visitedUrl(call), retrieved_at: call.now.toISOString(), content };
}

function replayBrowsing(block: Parameters<BrowserForm["replay"]>[0], { history, seal, uses, param }: Replay): void {
  if (block.type === "server_tool_use") return;
  const use = uses.get(block.tool_use_id);
  if (use === undefined) throw invalid(`${param}.tool_use_id`, "no server_tool_use has that id");
  const { url, ...input } = use.input;
  const { content } = block;
  const called = use.name === "web_search" ? "search" : "pattern" in input ? "find" : "open";
  const written = JSON.stringify(Object.keys(input).length === 0 && url ? { id: url } : input);
  const call = { visit: parseVisit(called, written, "url" in content ? content.url : undefined), input: written };
  if ("error_code" in content)
    history.browserCall({ ...call, wasShown: false, output: `Error: ${content.error_code}` });
  else if (Array.isArray(content)) {
    const output = seal.decrypt(content[0]?.encrypted_content ?? "");
    history.browserCall({ ...call, wasShown: true, output, urls: content.map((result) => result.url ?? "") });
  } else {
    const { source } = content.content;
    history.browserCall({ ...call, wasShown: true, output: source.type === "text" ? source.data : undefined });
  }
}

const mcp: WireForm<Extract<DeclaredTool, { type: "mcp_toolset" }>, BlockByType<"mcp_tool_use" | "mcp_tool_result">> = {
  declare({ mcp_server_name: label, configs, default_config, tools: pinned }, { tools, param, request, offered }) {
    function isAllowed({ name }: { name: string }): boolean {
      const isEnabled = configs?.[name]?.enabled ?? default_config?.enabled ?? true;
      const isDeferred = configs?.[name]?.defer_loading ?? default_config?.defer_loading;
      const isPinned = pinned?.some((tool) => tool.name === name) ?? true;
      return isEnabled && isPinned && offered.offers({ server: label, name }, isDeferred);
    }
    return tools.addServer({ label, isAllowed }, request.mcp_servers?.find(({ name }) => name === label)?.url, param);
  },
  use: (callee) => ({
    type: "mcp_tool_use",
    id: newId("mcptoolu"),
    name: callee.name,
    server_name: serverToolName(callee),
    input: {},
  }),
  result({ use, outcome }) {
    const { output, failed } =
      typeof outcome === "string" ? { output: "The call was not made.", failed: true } : outcome;
    const content = [{ type: "text", text: output, citations: null }];
    return { type: "mcp_tool_result", tool_use_id: use.id, is_error: failed, content };
  },
  replay(block, { history, param }) {
    if (block.type === "mcp_tool_result")
      return history.result(block.tool_use_id, joinParts(block.content ?? []), `${param}.tool_use_id`);
    const callee = { kind: "builtin", namespace: block.server_name, name: block.name } as const;
    history.call(block.id, callee, JSON.stringify(block.input));
  },
};

/** Keyed by the API's name for the tool, which is the prefix of its declaration type and its block types. */
export const BLOCK_FORMS: ReadonlyMap<string, WireForm> = new Map<string, WireForm>([
  ["code_execution", python],
  ["web_search", browser("web_search")],
  ["web_fetch", browser("web_fetch")],
  ["mcp", mcp],
]);

export const findFormByType = (type: string): WireForm | undefined =>
  [...BLOCK_FORMS].find(([name]) => type.startsWith(name))?.[1];

/** A call to a tool that only Anthropic runs, from a conversation that began there. */
function replayForeign(block: InputBlock, { history, param }: Replay): void {
  if (block.type === "server_tool_use")
    history.call(block.id, { kind: "function", name: block.name }, JSON.stringify(block.input));
  else if ("tool_use_id" in block) {
    const text = JSON.stringify(block.content, (key, value) => (key.startsWith("encrypted_") ? "[left out]" : value));
    history.result(block.tool_use_id, text, `${param}.tool_use_id`);
  }
}

/** Undefined for a block that is no part of a server-side call. */
export function findReplay(block: InputBlock): WireForm["replay"] | undefined {
  if (!/._tool_(?:use|result)$/.test(block.type)) return undefined;
  const tool = block.type === "server_tool_use" ? block.name : block.type.replace(/_tool_\w+$/, "");
  const isMisnamed = block.type === "server_tool_use" && tool === "mcp";
  return (isMisnamed ? undefined : BLOCK_FORMS.get(tool)?.replay) ?? replayForeign;
}

/** A function without its own form, such as the browser's `find`, uses its tool's last form. */
export function findBlockForm(callee: ServerCallee): WireForm {
  const forms = [...BLOCK_FORMS.values()].filter(({ serves }) => serves?.tool === serverToolName(callee));
  return forms.find(({ serves }) => serves?.name === callee.name) ?? forms.at(-1) ?? mcp;
}
