import type { z } from "zod";
import type { BuiltinTool } from "../../harmony/message.ts";
import type { AgentParts } from "../agent/harmony-context.ts";
import { type Callee, type ClientTool, calleesOf, recipientOf, type Toolbox } from "../model/conversation.ts";
import type { BodyRule } from "../model/grammar/plan.ts";
import { type FUNCTION, type GRAMMAR, invalid } from "./fields.ts";

export const PYTHON: Callee = { kind: "builtin", name: "python" };

/** A tool as a `tool_choice` names it. One with no name is named by its type. */
export interface Named {
  readonly name: string;
  readonly namespace?: string | null;
  readonly isBuiltin?: boolean;
}

export interface ToolChoice {
  readonly mode: "auto" | "none" | "required";
  /** The tools that it is narrowed to. */
  readonly among?: readonly Named[];
  /** The narrowing lasts for the whole run, and not only for the call that is forced. */
  readonly lasts?: boolean;
}

const NO_PARAMETERS = { type: "object", properties: {}, additionalProperties: false } as const;

/** Gathers a request's tools. Each `param` says where in the request the tool stands. */
export class ToolSet {
  /** The types of the tools that cannot be served. The client is told that they were left out. */
  readonly omitted: string[] = [];
  readonly #permitted: AgentParts["tools"];
  readonly #builtins: Set<BuiltinTool> = new Set();
  readonly #functions: Map<string, ClientTool> = new Map();
  readonly #namespaces: Map<string, string> = new Map();
  #firstOmittedParam: string | undefined;

  constructor(permitted: AgentParts["tools"]) {
    this.#permitted = permitted;
  }

  addBuiltin(name: BuiltinTool, param: string): void {
    if (!this.#permitted.has(name)) throw invalid(param, `this tool needs a server started with --tools ${name}`);
    this.#builtins.add(name);
  }

  addFunction(tool: z.output<typeof FUNCTION>, param: string, schemaKey: string, namespace?: string): void {
    const parameters = tool.parameters ?? undefined;
    const rule: BodyRule = { kind: "json", schema: parameters ?? NO_PARAMETERS, param: `${param}.${schemaKey}` };
    const { name, description, strict } = tool;
    this.#add(
      {
        kind: "function",
        name,
        namespace,
        description: description ?? "",
        parameters,
        rule: strict ? rule : undefined,
      },
      param,
    );
  }

  addCustom(
    { name, description }: { name: string; description?: string | null },
    grammar: z.output<typeof GRAMMAR> | undefined,
    param: string,
    namespace?: string,
  ): void {
    const rule = grammar && { kind: grammar.syntax, source: grammar.definition, param: `${param}.format` };
    // A model that is held to a grammar it has not seen writes nonsense within it.
    const told = [
      description,
      grammar && `The input must match this ${grammar.syntax} grammar:\n${grammar.definition}`,
    ];
    this.#add({ kind: "custom", name, namespace, description: told.filter(Boolean).join("\n"), rule }, param);
  }

  describeNamespace(name: string, description: string): void {
    this.#namespaces.set(name, description);
  }

  omit(type: string, param: string): void {
    this.omitted.push(type);
    this.#firstOmittedParam ??= `${param}.type`;
  }

  toolbox({ mode, among, lasts }: ToolChoice): Toolbox {
    if (mode === "none") return { builtins: [], functions: [] };
    const all = {
      builtins: [...this.#builtins],
      functions: [...this.#functions.values()],
      namespaces: this.#namespaces,
    };
    const callees = calleesOf(all);
    // Beside others, a tool is an offer. Alone, it is what the request is for.
    if (callees.length === 0 && this.#firstOmittedParam !== undefined)
      throw invalid(
        this.#firstOmittedParam,
        `${JSON.stringify(this.omitted[0])} is not supported, and no other tool is given`,
      );

    const chosen = (among?.map((named) => this.#find(named, callees)) ?? callees).map(recipientOf);
    if (mode === "required" && chosen.length === 0)
      throw invalid("tool_choice", "it requires a call, and there is no tool");
    return { ...all, forced: mode === "required" ? chosen : undefined, allowed: lasts ? chosen : undefined };
  }

  #add(given: ClientTool, param: string): void {
    const tool = given.namespace === "functions" ? { ...given, namespace: undefined } : given;
    if (this.#functions.has(recipientOf(tool))) throw invalid(`${param}.name`, `"${tool.name}" is declared twice`);
    this.#functions.set(recipientOf(tool), tool);
  }

  #find({ name, namespace, isBuiltin = false }: Named, callees: readonly Callee[]): Callee {
    const named = callees.filter((callee) => callee.name === name && (callee.kind === "builtin") === isBuiltin);
    const exact = named.find((callee) => recipientOf(callee) === `${namespace ?? "functions"}.${name}`);
    const found = exact ?? (!namespace && named.length === 1 ? named[0] : undefined);
    if (found !== undefined) return found;
    throw invalid("tool_choice", `${JSON.stringify(name)} is not one of the request's tools that can be served`);
  }
}
