/** The wire form of each tool that the runtime runs: how a request asks for it, and the item of a call to it. */
import { z } from "zod";
import type { ToolFunction, ToolResult, Visit } from "../../../tools/tool.ts";
import { CLIENT_EXEC, HOSTED_SHELL } from "../../model/coding/trained-tools.ts";
import { billedName, needsApproval, PYTHON, type ServerCallee, serverToolName } from "../../model/conversation.ts";
import { BROWSER_FUNCTIONS, type History, parseVisit } from "../run/decode/history.ts";
import type { HostingOptions, ToolSet } from "../run/decode/tool-set.ts";
import { newId } from "../run/ids.ts";
import { ID_PREFIXES, type ItemByType, relatedId } from "./input.ts";
import type { ServedTool, ToolFilter } from "./request-tools.ts";
import { newCall } from "./tools/client-calls.ts";
import { readShellCall, toCommandOutput, toShellAction } from "./tools/shell.ts";
import type { OutputItem, ServerCall } from "./wire.ts";

type CallType = ServerCall["type"];
type CallItem<Type> = Extract<ServerCall, { type: Type }>;
export type McpCallItem = CallItem<"mcp_call">;

interface WireForm<Type extends CallType, Declared extends ServedTool> {
  /** The runtime's name for the tool, or for one function of it. Undefined for the fallback, which handles all other tools. */
  readonly tool?: string;
  /** The prefix of its `type` in a request's `tools`. */
  readonly declaredAs: string;
  /** The event between the call and its result. */
  readonly runningEvent?: `response.${Type}.${string}`;
  /** The API has no events for the call's start and end, and clients throw on one that they do not know. */
  readonly hasNoStatusEvents?: boolean;
  /** Where the API streams the call's input, if it does. */
  readonly inputEvents?: { readonly name: string; readonly field: string };
  declare(tools: ToolSet, declared: Declared, param: string): void | Promise<void>;
  open(callee: ServerCallee, containerId: string, approvedId: string | undefined): OutputItem;
  withInput(item: CallItem<Type>, input: string): CallItem<Type>;
  withResult(item: CallItem<Type>, result: ToolResult): CallItem<Type>;
  /** The item that follows the call's, where the API keeps the result apart. */
  resultItem?(item: CallItem<Type>, result: ToolResult): OutputItem;
  /** Adds an item that a client sent back to the history. */
  replay(history: History, item: ItemByType<Type>): void;
}

/** For a call that was cut short or never run. An empty result would tell the model that its code printed nothing. */
const NO_RESULT: string = "Error: this call has no result.";
/** Clients send items back with every later request, so larger images are not inlined. */
const MAX_INLINE_BYTES: number = 2 ** 20;
const PICTURE: RegExp = /\.(png|jpe?g|gif|webp)$/i;
/** Stored sources were never validated, so they may have any shape. */
const SOURCES = z.array(z.object({ url: z.string().nullish() }));

export const openItem = <Type extends keyof typeof ID_PREFIXES>(
  type: Type,
): { type: Type; id: string; status: "in_progress" } => ({ type, id: newId(ID_PREFIXES[type]), status: "in_progress" });

const python: WireForm<"code_interpreter_call", ServedTool> = {
  tool: "python",
  declaredAs: "code_interpreter",
  runningEvent: "response.code_interpreter_call.interpreting",
  inputEvents: { name: "code_interpreter_call_code", field: "code" },
  declare: (tools, _declared, param) => tools.addBuiltin("python", param),
  open: (_callee, container_id) => ({ ...openItem("code_interpreter_call"), container_id, code: "", outputs: null }),
  withInput: (item, code) => ({ ...item, code }),
  // An exception in python is output like any other, and no failure of the call.
  withResult(item, { output, files = [] }) {
    const pictures = files.flatMap(({ name, bytes }) => {
      const kind = PICTURE.exec(name)?.[1]?.toLowerCase().replace("jpg", "jpeg");
      if (kind === undefined || bytes.length > MAX_INLINE_BYTES) return [];
      return { type: "image", url: `data:image/${kind};base64,${Buffer.from(bytes).toString("base64")}` } as const;
    });
    const outputs = [{ type: "logs", logs: output } as const, ...pictures];
    return { ...item, status: "completed", outputs };
  },
  replay(history, { code, outputs }) {
    const logs = outputs?.flatMap((output) => (output.type === "logs" ? output.logs : []));
    history.builtinCall(PYTHON, code ?? "", logs?.join("\n") ?? NO_RESULT);
  },
};

const browser: WireForm<"web_search_call", Extract<ServedTool, { type: `web_search${string}` }>> = {
  tool: "browser",
  declaredAs: "web_search",
  runningEvent: "response.web_search_call.searching",
  declare(tools, { type, external_web_access, filters }, param) {
    // `false` asks for cached pages only, and this runtime has no such cache.
    if (external_web_access === false) tools.omit(type, param);
    else
      tools.offerBrowser(type, param, {
        allowedDomains: filters?.allowed_domains ?? undefined,
        blockedDomains: filters?.blocked_domains ?? undefined,
      });
  },
  open: ({ name }) => ({ ...openItem("web_search_call"), action: parseVisit(name, "{}"), arguments: "" }),
  withInput(item, input) {
    // A call without a result has no visit, so its action is derived from its arguments.
    const action = item.output === undefined ? parseVisit(BROWSER_FUNCTIONS[item.action.type], input) : item.action;
    return { ...item, action, arguments: input };
  },
  withResult(item, { output, failed, visit, sources = [] }) {
    const found = sources.map(({ url }) => ({ type: "url", url }) as const);
    const action = visit?.type === "search" ? { ...visit, queries: [visit.query], sources: found } : visit;
    return { ...item, status: failed ? "failed" : "completed", action: action ?? item.action, output };
  },
  replay(history, { action, status, arguments: input, output }) {
    const urls = SOURCES.safeParse(action?.sources).data?.map(({ url }) => url ?? "");
    history.browserCall({ visit: actionToVisit(action), wasShown: status === "completed", input, output, urls });
  },
};

/** `container.exec`. Calls to the shell's `repo_browser` are MCP calls, since a client would run an `apply_patch_call`. */
const shell: WireForm<"shell_call", ServedTool> = {
  tool: `${HOSTED_SHELL}.exec`,
  declaredAs: "shell",
  hasNoStatusEvents: true,
  declare: (tools, _declared, param) => tools.addShell(param),
  open: (_callee, container_id) => ({
    ...newCall("shell_call"),
    action: toShellAction(""),
    environment: { type: "container_reference", container_id },
  }),
  withInput: (item, input) => ({ ...item, action: toShellAction(input) }),
  withResult: (item) => ({ ...item, status: "completed" }),
  resultItem: ({ call_id }, result) => ({
    ...openItem("shell_call_output"),
    call_id,
    output: [toCommandOutput(result)],
    max_output_length: null,
  }),
  replay(history, item) {
    history.call(item.call_id, CLIENT_EXEC, readShellCall(item));
    const wasStopped = item.status === "incomplete" && item.environment?.type === "container_reference";
    if (wasStopped) history.result(item.call_id, NO_RESULT, "input");
  },
};

const mcp: WireForm<"mcp_call", Extract<ServedTool, { type: "mcp" }>> = {
  declaredAs: "mcp",
  inputEvents: { name: "mcp_call_arguments", field: "arguments" },
  declare(tools, declared, param) {
    const { server_label: label, server_url: url, allowed_tools: allowed, require_approval: approval } = declared;
    const hosting: HostingOptions = {
      label,
      description: declared.server_description,
      isAllowed: (called) =>
        Array.isArray(allowed)
          ? allowed.includes(called.name)
          : !allowed || Object.keys(allowed).length === 0 || matchesFilter(allowed, called),
      needsApproval(called, { usesContainer }) {
        if (!approval) return !usesContainer;
        if (typeof approval === "string") return approval === "always";
        return matchesFilter(approval.always, called) || !matchesFilter(approval.never, called);
      },
    };
    return tools.addServer(hosting, url, param);
  },
  open(callee, container_id, approvedId) {
    const call = { server_label: serverToolName(callee), name: callee.name, arguments: "" };
    if (needsApproval(callee)) return { ...openItem("mcp_approval_request"), ...call };
    const opened = openItem("mcp_call");
    return {
      ...opened,
      id: relatedId(approvedId ?? "", "mcp_call") ?? opened.id,
      ...call,
      ...(callee.usesContainer && { container_id }),
      approval_request_id: approvedId ?? null,
      output: null,
      error: null,
    };
  },
  withInput: (item, input) => ({ ...item, arguments: input }),
  withResult(item, { output, failed }) {
    if (!failed) return { ...item, status: "completed", output };
    const content = [{ type: "text", text: output }] as const;
    return { ...item, status: "failed", error: { type: "mcp_tool_execution_error", content, message: output } };
  },
  replay: (history, item) => history.builtinCall(mcpCallee(item), item.arguments, mcpResultText(item)),
};

/** Keyed by the type of the call's item. */
export const SERVER_TOOLS: Readonly<Record<CallType, WireForm<CallType, ServedTool>>> = {
  code_interpreter_call: python,
  web_search_call: browser,
  shell_call: shell,
  mcp_call: mcp,
};

export const isServerCall = <Item extends { type: string }>(item: Item): item is Item & { type: CallType } =>
  Object.hasOwn(SERVER_TOOLS, item.type);

export const findCallForm = (callee: ServerCallee): WireForm<CallType, ServedTool> =>
  Object.values(SERVER_TOOLS).find(({ tool }) => tool === serverToolName(callee) || tool === billedName(callee)) ?? mcp;

export const findDeclaredForm = (type: string): WireForm<CallType, ServedTool> | undefined =>
  Object.values(SERVER_TOOLS).find(({ declaredAs }) => type.startsWith(declaredAs));

/** An empty filter matches nothing. */
const matchesFilter = (filter: ToolFilter | null | undefined, { name, isReadOnly = false }: ToolFunction): boolean =>
  (filter?.tool_names ?? filter?.read_only ?? null) !== null &&
  (filter?.tool_names?.includes(name) ?? true) &&
  (filter?.read_only ?? isReadOnly) === isReadOnly;

function actionToVisit(action: ItemByType<"web_search_call">["action"]): Visit {
  const [url, pattern] = [action?.url ?? "", action?.pattern ?? ""];
  if (action?.type === "open_page") return { type: "open_page", url };
  if (action?.type.startsWith("find")) return { type: "find_in_page", url, pattern };
  return { type: "search", query: action?.query ?? action?.queries?.[0] ?? "" };
}

export function mcpResultText({ output, error, status }: ItemByType<"mcp_call">): string {
  const text = output ?? (typeof error === "string" ? error : (error?.message ?? joinTextBlocks(error?.content)));
  // If told that a completed call failed, the model would repeat it.
  return text ?? (status === "completed" && !error ? "The call was made, and its result is not kept here." : NO_RESULT);
}

/** Reads an error's MCP content blocks. Typed clients drop `message`, which is this runtime's extension. */
const joinTextBlocks = (blocks: unknown): string | undefined =>
  (Array.isArray(blocks) &&
    blocks.flatMap((block) => (typeof block?.text === "string" ? block.text : [])).join("\n")) ||
  undefined;

export const mcpCallee = ({ server_label, name }: ItemByType<"mcp_call" | "mcp_approval_request">): ServerCallee => ({
  kind: "builtin",
  namespace: server_label,
  name,
});
