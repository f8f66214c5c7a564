import type { ToolResult } from "../../../../tools/tool.ts";
import { invalid } from "../../run/decode/fields.ts";
import { parseCallInput, parseVisit } from "../../run/decode/history.ts";
import type { Seal } from "../../run/seal.ts";
import type { BlockByType } from "../request-blocks.ts";
import type { DeclaredTool } from "../request-tools.ts";
import type { Block } from "../wire.ts";
import { type EndedCall, type Replay, serverUse, type WireForm } from "./form.ts";

type BrowserForm = WireForm<
  Extract<DeclaredTool, { type: `web_${string}` }>,
  BlockByType<"server_tool_use" | "web_search_tool_result" | "web_fetch_tool_result">
>;

/** The API has two tools for the one browser. A call is sent after it ends, since only then is its URL known. */
export function browserForm(wireName: "web_search" | "web_fetch"): BrowserForm {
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
