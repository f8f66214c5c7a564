import type { z } from "zod";
import type { BuiltinTool, JsonObject } from "../../../../harmony/message.ts";
import { RESERVED_LABELS } from "../../../../tools/mcp/server.ts";
import type { SessionOptions, Tool, ToolFunction } from "../../../../tools/tool.ts";
import type { ToolRequest } from "../../../agent/run-tools.ts";
import { errorMessage, RuntimeError } from "../../../errors.ts";
import type { BodyRule } from "../../../grammar/plan.ts";
import { HOSTED_CODING_TOOLS, HOSTED_SHELL } from "../../../model/coding/trained-tools.ts";
import {
  type Callee,
  type ClientTool,
  type HostedTool,
  isPython,
  listCallees,
  serverToolName,
  type Toolbox,
  toRecipient,
} from "../../../model/conversation.ts";
import type { Attachments } from "../../files/attachments.ts";
import type { Services } from "../scope.ts";
import { mayUse, notAllowed, type ToolCaller } from "../tool-access.ts";
import type { FUNCTION, GRAMMAR } from "./common-fields.ts";
import { invalid, MAX_TOOLS, tooMany } from "./fields.ts";
import type { History } from "./history.ts";

const NO_PARAMETERS = { type: "object", properties: {}, additionalProperties: false } as const;

/** For a tool that the runtime runs and the model was not trained on: an MCP server, javascript, or local functions. */
export interface HostingOptions {
  /** The namespace that the model calls it by. */
  readonly label: string;
  /** Its name in the configuration, if it is a configured tool. */
  readonly server?: string;
  readonly description?: string | null;
  readonly isAllowed?: (tool: ToolFunction) => boolean;
  readonly needsApproval?: (called: ToolFunction, tool: Tool) => boolean;
}

/** Collects a request's tools. Each `param` is the tool's path in the request, for error messages. */
export class ToolSet {
  /** The types of the tools that cannot be served. The client is told that they were left out. */
  readonly omitted: string[] = [];
  /** What each hosted tool offers this request. */
  readonly listings: Map<string, readonly ToolFunction[]> = new Map();
  /** The description of each namespace that has one. */
  readonly namespaces: Map<string, string> = new Map();
  readonly #caller: ToolCaller;
  readonly #services: Services;
  readonly #served: Map<string, Tool> = new Map();
  readonly #builtins: Set<BuiltinTool> = new Set();
  readonly #declared: Map<string, ClientTool | HostedTool> = new Map();
  #browsing: SessionOptions = {};
  /** The error to throw if every tool of the request is omitted. */
  #omissionError: RuntimeError | undefined;

  constructor(caller: ToolCaller) {
    this.#caller = caller;
    this.#services = caller.services;
  }

  addBuiltin(name: BuiltinTool, param: string): void {
    const tool = this.#services.tools.get(name);
    if (tool === undefined) throw invalid(param, `this tool needs a server started with --tools ${name}`);
    if (tool.needsFolder && !mayUse(this.#caller, name)) throw notAllowed(this.#caller, name, param);
    this.#builtins.add(name);
    this.#served.set(name, tool);
  }

  /** The runtime's own shell, with the tools that read and patch its files. */
  addShell(param: string): void {
    const tool = this.#services.tools.get(HOSTED_SHELL);
    if (tool === undefined) throw invalid(param, `a hosted shell needs a server started with --tools ${HOSTED_SHELL}`);
    for (const each of HOSTED_CODING_TOOLS) {
      // A client that applies patches itself still gets them.
      if (each.name === "apply_patch" && this.#declared.get(toRecipient(each))?.isTrained) continue;
      this.#add(each, param);
      this.#served.set(each.namespace, tool);
    }
  }

  /** A client's tool whose declaration the runtime supplies. */
  addPredefined(tool: ClientTool, param: string): void {
    if (tool.name === "apply_patch" && this.hasShell) this.#declared.delete(toRecipient(tool));
    this.#add(tool, param);
  }

  get hasShell(): boolean {
    const exec = this.#declared.get("container.exec");
    return exec?.kind === "builtin" && exec.isTrained === true;
  }

  get readsFiles(): boolean {
    return this.#builtins.has("python") || this.hasShell;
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

  /** A request can only select a configured server, by name or URL. The runtime never calls any other address. */
  addServer(hosting: HostingOptions, url: string | null | undefined, param: string): Promise<void> {
    const { tools, mcpLabels } = this.#services;
    const { label } = hosting;
    const server = url ? (mcpLabels.get(URL.parse(url)?.href ?? url) ?? "") : label;
    const tool = tools.get(server);
    if (tool?.list === undefined) {
      const names = [...tools]
        .filter(([name, each]) => each.list !== undefined && mayUse(this.#caller, name))
        .map(([name]) => name);
      const offered = names.length === 0 ? "it has none" : `name one of ${names.join(", ")}, with no URL`;
      const asked = JSON.stringify(url ?? label);
      throw invalid(param, `${asked} is not among the MCP servers of this server's configuration; ${offered}`);
    }
    if (!mayUse(this.#caller, server)) throw notAllowed(this.#caller, server, param);
    if (RESERVED_LABELS.includes(label)) throw invalid(param, `a server cannot be called "${label}"`);
    return this.addHosted(tool, { ...hosting, server }, param);
  }

  async addHosted(tool: Tool, hosting: HostingOptions, param: string): Promise<void> {
    const { label, server, isAllowed, needsApproval } = hosting;
    if (this.#served.has(label)) throw invalid(param, `"${label}" is given twice`);
    const listing = await tool.list?.().catch((error: unknown) => {
      const problem = `The tools of "${label}" cannot be listed: ${errorMessage(error)}`;
      throw new RuntimeError({ code: "tool_unavailable", param, problem });
    });
    const functions = listing?.functions.filter((each) => isAllowed?.(each) ?? true) ?? [];
    const description = hosting.description ?? listing?.description;
    this.#served.set(label, tool);
    this.listings.set(label, functions);
    if (description) this.namespaces.set(label, description);
    const common = { kind: "builtin", namespace: label, server, usesContainer: tool.usesContainer } as const;
    for (const each of functions) {
      const own = { name: each.name, description: each.description ?? "", parameters: each.parameters as JsonObject };
      this.#add({ ...common, ...own, needsApproval: needsApproval?.(each, tool) }, param);
    }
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
      namespaces: this.namespaces,
    };
    const callees = listCallees(all);
    // An unsupported tool can be omitted only if the request has others.
    if (callees.length === 0 && this.#omissionError !== undefined) throw this.#omissionError;
    if (this.#builtins.has("browser") && all.functions.some(({ namespace }) => namespace === "browser"))
      throw invalid("tools", 'a namespace cannot be called "browser" beside the web search');
    const declared = [...this.#declared.values()];
    const trained = new Set(declared.flatMap(({ isTrained, namespace }) => (isTrained ? [namespace] : [])));
    const clash = declared.find(({ isTrained, namespace }) => !isTrained && trained.has(namespace));
    if (clash !== undefined)
      throw invalid("tools", `a namespace cannot be called "${clash.namespace}" beside a shell or apply_patch tool`);

    const chosen = (among === undefined ? callees : pickCallees(among, callees)).map(toRecipient);
    if (mode === "required" && chosen.length === 0)
      throw invalid("tool_choice", "it requires a call, and there is no tool");
    return { ...all, forced: mode === "required" ? chosen : undefined, allowed: lasts ? chosen : undefined };
  }

  request({ visits }: History, attachments: Attachments, containerId?: string): ToolRequest {
    return {
      tools: this.#served,
      containerId,
      files: attachments.filesFor(this.readsFiles),
      options: { ...this.#browsing, earlierVisits: visits, hidesFolder: !mayUse(this.#caller, "browser") },
    };
  }

  #add(given: ClientTool | HostedTool, param: string): void {
    const tool =
      given.kind !== "builtin" && given.namespace === "functions" ? { ...given, namespace: undefined } : given;
    if (this.#declared.has(toRecipient(tool))) throw invalid(`${param}.name`, `"${tool.name}" is declared twice`);
    if (this.#declared.size === MAX_TOOLS) throw tooMany("tools", MAX_TOOLS);
    this.#declared.set(toRecipient(tool), tool);
  }
}

/** A tool named by `tool_choice`: a client's tool, or a server-side tool or one of its functions. */
export type ChosenTool =
  { readonly name: string; readonly namespace?: string | null } | { readonly tool: string; readonly name?: string };

export interface ToolChoice {
  readonly mode: "auto" | "none" | "required";
  /** The tools that the model may choose from. */
  readonly among?: readonly ChosenTool[];
  /** `among` applies to the whole run, and not only to the first, required call. */
  readonly lasts?: boolean;
}

/** Throws if a name matches none of the callees. */
function pickCallees(among: readonly ChosenTool[], callees: readonly Callee[]): Callee[] {
  const namesakes = new Map<string, Callee[]>();
  for (const callee of callees) {
    if (!namesakes.has(callee.name)) namesakes.set(callee.name, []);
    namesakes.get(callee.name)?.push(callee);
  }
  const served = callees.filter((callee) => callee.kind === "builtin");
  return among.flatMap((named) => {
    const found =
      "tool" in named
        ? served.filter((it) => serverToolName(it) === named.tool && it.name === (named.name ?? it.name))
        : findByName(named.name, named.namespace, namesakes.get(named.name) ?? []);
    if (found.length > 0) return found;
    const name = "tool" in named ? (named.name ?? named.tool) : named.name;
    throw invalid("tool_choice", `${JSON.stringify(name)} is not one of the request's tools that can be served`);
  });
}

function findByName(name: string, namespace: string | null | undefined, namesakes: readonly Callee[]): Callee[] {
  const named = namesakes.filter((callee) => !isPython(callee));
  const exact = named.filter((callee) => toRecipient(callee) === `${namespace ?? "functions"}.${name}`);
  return exact.length === 0 && !namespace && named.length === 1 ? named : exact;
}
