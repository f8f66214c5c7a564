import type { z } from "zod";
import type { BuiltinTool } from "../../../../harmony/message.ts";
import type { SessionOptions, Tool, ToolFunction } from "../../../../tools/tool.ts";
import type { ToolRequest } from "../../../agent/run-tools.ts";
import type { RuntimeError } from "../../../errors.ts";
import type { BodyRule } from "../../../grammar/plan.ts";
import {
  type ClientTool,
  type HostedTool,
  listCallees,
  type Toolbox,
  toRecipient,
} from "../../../model/conversation.ts";
import type { Attachments } from "../../files/attachments.ts";
import type { Services } from "../scope.ts";
import { type FUNCTION, type GRAMMAR, invalid, MAX_TOOLS, tooMany } from "./fields.ts";
import type { History } from "./history.ts";
import { findMcpServer, type HostingOptions, listHosted } from "./hosted-tools.ts";
import { pickCallees, type ToolChoice } from "./tool-choice.ts";

const NO_PARAMETERS = { type: "object", properties: {}, additionalProperties: false } as const;

/** Collects a request's tools. Each `param` is the tool's path in the request, for error messages. */
export class ToolSet {
  /** The types of the tools that cannot be served. The client is told that they were left out. */
  readonly omitted: string[] = [];
  /** What each hosted tool offers this request. */
  readonly listings: Map<string, readonly ToolFunction[]> = new Map();
  readonly #services: Services;
  readonly #served: Map<string, Tool> = new Map();
  readonly #builtins: Set<BuiltinTool> = new Set();
  readonly #declared: Map<string, ClientTool | HostedTool> = new Map();
  readonly #namespaces: Map<string, string> = new Map();
  #browsing: SessionOptions = {};
  /** The error to throw if every tool of the request is omitted. */
  #omissionError: RuntimeError | undefined;

  constructor(services: Services) {
    this.#services = services;
  }

  addBuiltin(name: BuiltinTool, param: string): void {
    const tool = this.#services.tools.get(name);
    if (tool === undefined) throw invalid(param, `this tool needs a server started with --tools ${name}`);
    this.#builtins.add(name);
    this.#served.set(name, tool);
  }

  /** Some clients add web search by default, so without a browser it is omitted instead of rejected. */
  offerBrowser(type: string, param: string, browsing: SessionOptions): void {
    if (!this.#services.tools.has("browser")) {
      this.omit(type, param, "browser");
      return;
    }
    this.addBuiltin("browser", param);
    // Messages has two tools for the one browser, so the restrictions of both are combined.
    const held = this.#browsing;
    const [one, other] = [held.allowedDomains, browsing.allowedDomains];
    if (one?.length && other?.length && one.join() !== other.join())
      throw invalid(param, "searching and fetching must allow the same domains");
    this.#browsing = {
      allowedDomains: one?.length ? one : other,
      blockedDomains: [...(held.blockedDomains ?? []), ...(browsing.blockedDomains ?? [])],
      maxSearches: held.maxSearches ?? browsing.maxSearches,
      maxFetches: held.maxFetches ?? browsing.maxFetches,
    };
  }

  addServer(hosting: HostingOptions, url: string | null | undefined, param: string): Promise<void> {
    const { server, tool } = findMcpServer(this.#services, hosting.label, url, param);
    return this.addHosted(tool, { ...hosting, server }, param);
  }

  async addHosted(tool: Tool, hosting: HostingOptions, param: string): Promise<void> {
    const { label } = hosting;
    if (this.#served.has(label)) throw invalid(param, `"${label}" is given twice`);
    const { description, functions, hosted } = await listHosted(tool, hosting, param);
    this.#served.set(label, tool);
    this.listings.set(label, functions);
    if (description) this.#namespaces.set(label, description);
    for (const each of hosted) this.#add(each, param);
  }

  addFunction(tool: z.output<typeof FUNCTION>, param: string, schemaKey: string, namespace?: string): void {
    const parameters = tool.parameters ?? undefined;
    const rule: BodyRule = { kind: "json", schema: parameters ?? NO_PARAMETERS, param: `${param}.${schemaKey}` };
    const { name, strict } = tool;
    const description = tool.description ?? "";
    this.#add({ kind: "function", name, namespace, description, parameters, rule: strict ? rule : undefined }, param);
  }

  addCustom(
    { name, description }: { name: string; description?: string | null },
    grammar: z.output<typeof GRAMMAR> | undefined,
    param: string,
    namespace?: string,
  ): void {
    const rule = grammar && { kind: grammar.syntax, source: grammar.definition, param: `${param}.format` };
    // The model must see the grammar, or it writes nonsense that merely matches it.
    const told = [
      description,
      grammar && `The input must match this ${grammar.syntax} grammar:\n${grammar.definition}`,
    ];
    this.#add({ kind: "custom", name, namespace, description: told.filter(Boolean).join("\n"), rule }, param);
  }

  describeNamespace(name: string, description: string): void {
    this.#namespaces.set(name, description);
  }

  omit(type: string, param: string, needs?: BuiltinTool): void {
    this.omitted.push(type);
    const lack = needs === undefined ? "is not supported" : `needs a server started with --tools ${needs}`;
    this.#omissionError ??= invalid(`${param}.type`, `${JSON.stringify(type)} ${lack}, and no other tool is given`);
  }

  toolbox({ mode, among, lasts }: ToolChoice): Toolbox {
    if (mode === "none") return { builtins: [], functions: [] };
    const all = {
      builtins: [...this.#builtins],
      hosted: [...this.#declared.values()].filter((tool) => tool.kind === "builtin"),
      functions: [...this.#declared.values()].filter((tool) => tool.kind !== "builtin"),
      namespaces: this.#namespaces,
    };
    const callees = listCallees(all);
    // An unsupported tool can be omitted only if the request has others.
    if (callees.length === 0 && this.#omissionError !== undefined) throw this.#omissionError;
    if (this.#builtins.has("browser") && all.functions.some(({ namespace }) => namespace === "browser"))
      throw invalid("tools", 'a namespace cannot be called "browser" beside the web search');

    const chosen = (among === undefined ? callees : pickCallees(among, callees)).map(toRecipient);
    if (mode === "required" && chosen.length === 0)
      throw invalid("tool_choice", "it requires a call, and there is no tool");
    return { ...all, forced: mode === "required" ? chosen : undefined, allowed: lasts ? chosen : undefined };
  }

  request({ visits }: History, attachments: Attachments, containerId?: string): ToolRequest {
    const files = attachments.filesFor(this.#builtins.has("python"));
    return { tools: this.#served, containerId, files, options: { ...this.#browsing, earlierVisits: visits } };
  }

  #add(given: ClientTool | HostedTool, param: string): void {
    const tool =
      given.kind !== "builtin" && given.namespace === "functions" ? { ...given, namespace: undefined } : given;
    if (this.#declared.has(toRecipient(tool))) throw invalid(`${param}.name`, `"${tool.name}" is declared twice`);
    if (this.#declared.size === MAX_TOOLS) throw tooMany("tools", MAX_TOOLS);
    this.#declared.set(toRecipient(tool), tool);
  }
}
