import { CONTAINER, EXEC_FUNCTION, PATCH_FUNCTION, REPO_BROWSER } from "../../../../harmony/coding-strings.ts";
import { invalid } from "../../run/decode/fields.ts";
import type { ChosenTool, ToolChoice, ToolSet } from "../../run/decode/tool-set.ts";
import type { NamedTool, ValidRequest } from "../request.ts";
import { findDeclaredForm } from "../server-tools.ts";

const EXEC: ChosenTool = { namespace: CONTAINER.name, name: EXEC_FUNCTION.name };

/** The tools that the model knows by another name than their type. */
const TRAINED_NAMES: ReadonlyMap<string, ChosenTool> = new Map([
  ["shell", EXEC],
  ["local_shell", EXEC],
  ["apply_patch", { namespace: REPO_BROWSER.name, name: PATCH_FUNCTION.name }],
]);

export function decodeToolChoice({ tool_choice: choice }: ValidRequest, tools: ToolSet): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  if (choice.type !== "allowed_tools") return { mode: "required", among: [toChosenTool(choice)] };
  if (choice.tools === undefined) throw invalid("tool_choice.tools", "expected array");
  const among = choice.tools.map(toChosenTool);
  // The tools that read the hosted shell's files come with it.
  if (tools.hasShell && choice.tools.some(({ type }) => type === "shell")) among.push({ tool: REPO_BROWSER.name });
  return { mode: choice.mode ?? "auto", among, lasts: true };
}

function toChosenTool({ type, name, namespace, server_label }: NamedTool): ChosenTool {
  const trained = TRAINED_NAMES.get(type);
  if (trained !== undefined) return trained;
  const tool = findDeclaredForm(type)?.tool;
  if (tool !== undefined) return { tool };
  return type === "mcp" ? { tool: server_label ?? "", name: name ?? undefined } : { name: name ?? type, namespace };
}
