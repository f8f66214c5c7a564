/** Adds the calls that a client runs, and their results, to a history. The hosted shell's have the same items. */
import { CLIENT_EXEC, clientPatch } from "../../../model/coding/trained-tools.ts";
import type { ClientCallee } from "../../../model/conversation.ts";
import { invalid } from "../../run/decode/fields.ts";
import { type History, leftOut } from "../../run/decode/history.ts";
import type { StoredItem } from "../input.ts";
import { readPatchCall, readPatchOutput } from "../tools/patch.ts";
import { readShellCall, readShellOutput } from "../tools/shell.ts";
import { readSearchOutput, TOOL_SEARCH } from "../tools/tool-search.ts";
import { contentText } from "./content.ts";

const PATCH: ClientCallee = clientPatch();

/** Where an item stands in its request. */
export interface ItemPlace {
  /** A user's message follows it. */
  readonly isFinished: boolean;
  fieldPath(field: string): string;
}

export class ClientItems {
  readonly #history: History;
  /** `local_shell_call_output` may name its call by the item's id. */
  readonly #callIds: Map<string, string> = new Map();

  constructor(history: History) {
    this.#history = history;
  }

  add(item: StoredItem, { isFinished, fieldPath }: ItemPlace): void {
    const history = this.#history;
    const givenId = "call_id" in item ? item.call_id : undefined;
    const id = givenId ?? this.#callIds.get(item.id) ?? item.id;
    const call = readCall(item);
    if (call !== undefined) {
      this.#callIds.set(item.id, id);
      history.call(id, call.callee, call.input);
    }
    const result = readResult(item);
    if (result === undefined) return;
    if (history.hasCall(id)) history.result(id, result, fieldPath("call_id"));
    // Its tools are declared, with or without a call.
    else if (item.type === "tool_search_output") return;
    // Codex sends the output of a tool that the user ran with the tool's name, and no call.
    else if (item.type === "function_call_output" && item.name && !givenId)
      history.builtinCall(toCallee("function", { ...item, name: item.name }), "{}", result);
    // A client that trims its history may keep a result and drop its call.
    else if (isFinished) history.instruct(leftOut("The result of an unknown call").text);
    else throw invalid(fieldPath("call_id"), `no earlier call has the id ${JSON.stringify(givenId ?? null)}`);
  }
}

function readCall(item: StoredItem): { callee: ClientCallee; input: string } | undefined {
  switch (item.type) {
    case "function_call":
      return { callee: toCallee("function", item), input: item.arguments };
    case "custom_tool_call":
      return { callee: toCallee("custom", item), input: item.input };
    case "local_shell_call":
      return { callee: CLIENT_EXEC, input: readShellCall(item) };
    case "apply_patch_call":
      return { callee: PATCH, input: readPatchCall(item) };
    // A search on a server only loads tools, and those are declared.
    case "tool_search_call":
      return item.execution !== "server" && item.call_id
        ? { callee: TOOL_SEARCH, input: JSON.stringify(item.arguments ?? {}) }
        : undefined;
    default:
      return undefined;
  }
}

function readResult(item: StoredItem): string | undefined {
  switch (item.type) {
    case "function_call_output":
    case "custom_tool_call_output":
    case "local_shell_call_output":
      return contentText(item.output);
    case "shell_call_output":
      return readShellOutput(item);
    case "apply_patch_call_output":
      return readPatchOutput(item);
    case "tool_search_output":
      return readSearchOutput(item);
    default:
      return undefined;
  }
}

const toCallee = (
  kind: ClientCallee["kind"],
  { name, namespace }: { name: string; namespace?: string | null },
): ClientCallee => ({ kind, name, namespace: namespace ?? undefined });
