/** Puts a request's tools into a ToolSet. */
import { RuntimeError } from "../../../errors.ts";
import { CLIENT_EXEC } from "../../../model/coding/trained-tools.ts";
import { type ClientTool, toRecipient } from "../../../model/conversation.ts";
import { endsStep, yieldToEventLoop } from "../../../model/event-loop.ts";
import type { OtherTool } from "../../run/decode/fields.ts";
import { locationHint } from "../../run/decode/hints.ts";
import { ToolSet } from "../../run/decode/tool-set.ts";
import type { KeyScope } from "../../run/scope.ts";
import type { StoredItem } from "../input.ts";
import type { ValidRequest } from "../request.ts";
import { isHostedShell, type ServedTool } from "../request-tools.ts";
import { findDeclaredForm } from "../server-tools.ts";
import type { OutputItem } from "../wire.ts";
import type { CallWriter } from "./client-calls.ts";
import { gatherTools, type ToolEntry } from "./gather.ts";
import { patchTool, writePatchCalls } from "./patch.ts";
import { writeLocalShellCall, writeShellCall } from "./shell.ts";
import { searchTool, writeLoadedTools, writeSearchCall } from "./tool-search.ts";

export class DeclaredTools {
  readonly set: ToolSet;
  /** The tools that are served, a namespace's members among them. */
  readonly entries: ToolEntry[] = [];
  /** By recipient. */
  readonly writers: Map<string, CallWriter> = new Map();
  /** The items that open the response, to say which deferred tools are loaded. */
  loadingItems: readonly OutputItem[] = [];
  readonly #leftOut: Set<ServedTool | OtherTool> = new Set();
  readonly #takesOneCall: boolean;

  static async read(scope: KeyScope, request: ValidRequest, items: readonly StoredItem[]): Promise<DeclaredTools> {
    const tools = new DeclaredTools(scope, request);
    const { requested, added, unserved, newlyLoaded } = await gatherTools(request, items);
    const count = requested.length + added.length;
    await yieldToEventLoop(count);
    for (const [index, entry] of [...requested, ...added].entries()) {
      if (endsStep(index)) await yieldToEventLoop(count);
      await (index < requested.length ? tools.#declare(entry) : tools.#declareIfServed(entry));
    }
    await yieldToEventLoop(count);
    for (const type of new Set(unserved)) tools.set.omitted.push(type);
    tools.loadingItems = writeLoadedTools(newlyLoaded);
    return tools;
  }

  private constructor(scope: KeyScope, request: ValidRequest) {
    this.set = new ToolSet(scope);
    this.#takesOneCall = request.parallel_tool_calls === false;
  }

  /** What the tools' settings add to the instructions. */
  get notes(): string[] {
    return this.entries.flatMap(({ tool }) => {
      if ("user_location" in tool) return locationHint(tool.user_location) ?? [];
      return tool.type === "shell" ? describeSkills(tool) : [];
    });
  }

  /** Those of the request's own tools that the model is offered, now or after a search. */
  listServed({ tools }: ValidRequest): ServedTool[] {
    return (tools ?? []).flatMap((tool) => (tool.type === "other" || this.#leftOut.has(tool) ? [] : [tool]));
  }

  /** An item stays in the history, so refusing one of its tools would end the session. */
  async #declareIfServed(entry: ToolEntry): Promise<void> {
    try {
      await this.#declare(entry);
    } catch (error) {
      if (!(error instanceof RuntimeError && error.code === "invalid_value")) throw error;
      this.set.omitted.push(entry.tool.type);
    }
  }

  async #declare(entry: ToolEntry): Promise<void> {
    const { namespace } = entry;
    const omittedBefore = this.set.omitted.length;
    if (namespace?.description) this.set.namespaces.set(namespace.name, namespace.description);
    await this.#add(entry);
    if (this.set.omitted.length === omittedBefore) this.entries.push(entry);
    else this.#leftOut.add(entry.tool);
  }

  #add({ tool, namespace, param }: ToolEntry): void | Promise<void> {
    if (tool.type === "shell" && !isHostedShell(tool)) return this.#addWritten(CLIENT_EXEC, writeShellCall, param);
    switch (tool.type) {
      case "function": {
        const returns = tool.output_schema && `It returns JSON of this schema: ${JSON.stringify(tool.output_schema)}`;
        const description = [tool.description, returns].filter(Boolean).join("\n");
        return this.set.addFunction({ ...tool, description }, param, "parameters", namespace?.name);
      }
      case "custom":
        return this.set.addCustom(
          tool,
          tool.format?.type === "grammar" ? tool.format : undefined,
          param,
          namespace?.name,
        );
      case "other":
        return this.set.omit(tool.given, param);
      case "local_shell":
        return this.#addWritten(CLIENT_EXEC, writeLocalShellCall, param);
      case "apply_patch":
        return this.#addWritten(patchTool(this.#takesOneCall), writePatchCalls, param);
      case "tool_search":
        return tool.execution === "client" ? this.#addWritten(searchTool(tool), writeSearchCall, param) : undefined;
      default:
        return findDeclaredForm(tool.type)?.declare(this.set, tool, param);
    }
  }

  #addWritten(tool: ClientTool, write: CallWriter, param: string): void {
    this.set.addPredefined(tool, param);
    this.writers.set(toRecipient(tool), write);
  }
}

function describeSkills({ environment }: Extract<ServedTool, { type: "shell" }>): string[] {
  const skills = (environment?.type === "local" && environment.skills) || [];
  if (skills.length === 0) return [];
  const heading = "These skills are installed. Before you use one, read SKILL.md in its path.";
  return [[heading, ...skills.map((skill) => JSON.stringify(skill))].join("\n")];
}
