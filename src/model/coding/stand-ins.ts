/**
 * gpt-oss calls `container.exec` and `repo_browser.apply_patch` even when they are not declared. A stand-in is the
 * client's own tool for the same job, with a conversion of the arguments.
 */
import { isJsonObject, type JsonObject } from "../../../harmony/message.ts";
import { type ClientTool, listCallees, type Toolbox, toRecipient } from "../conversation.ts";
import { parseCommand, type ShellCommand, toCommandLine, wrapInBash } from "./commands.ts";
import { formatPatch, parsePatch } from "./patches.ts";

const EXEC: string = "container.exec";
const APPLY_PATCH: string = "repo_browser.apply_patch";
const PATCH_KEYWORDS: readonly string[] = ["Begin Patch", "Add File", "Update File", "Delete File", "Move to"];

interface ShellSignature {
  readonly commandKey: string;
  /** It takes milliseconds. */
  readonly timeoutKey?: string;
  /** Its shell has `apply_patch` as a command. */
  readonly appliesPatches?: boolean;
}

/** Codex's three, and Claude Code's. A `bash` of another client may take its timeout in seconds, so it gets none. */
const SHELL_SIGNATURES: ReadonlyMap<string, ShellSignature> = new Map([
  ["exec_command", { commandKey: "cmd", appliesPatches: true }],
  ["shell_command", { commandKey: "command", timeoutKey: "timeout_ms", appliesPatches: true }],
  ["shell", { commandKey: "command", timeoutKey: "timeout_ms", appliesPatches: true }],
  ["Bash", { commandKey: "command", timeoutKey: "timeout" }],
  ["bash", { commandKey: "command" }],
]);

/** Writes a client tool's input. */
interface Writer<Value> {
  readonly tool: ClientTool;
  write(value: Value): string;
}

/** By trained recipient. A tool that the request declares under that name needs none. */
export function listStandIns(toolbox: Toolbox): Map<string, ClientTool> {
  const { functions, allowed } = toolbox;
  const named = functions.filter(({ name }) => name === "apply_patch" || SHELL_SIGNATURES.has(name));
  const callable = named.filter((tool) => allowed?.includes(toRecipient(tool)) ?? true);
  const usable = callable.filter((tool) => tool.namespace === undefined && takesConvertedInput(tool));
  const standIns = new Map<string, ClientTool>();
  const [shell] = usable.flatMap((tool) => findCommandWriter(tool) ?? []);
  if (shell !== undefined) standIns.set(EXEC, standInForExec(shell));
  // A client that has a patch tool, even one that cannot be used here, does not expect patches in its shell.
  const hasPatchTool = named.some(({ name }) => name === "apply_patch");
  const [patcher] = hasPatchTool ? usable.flatMap((tool) => findPatchWriter(tool) ?? []) : patchThroughShell(shell);
  if (patcher !== undefined) standIns.set(APPLY_PATCH, standInForPatch(patcher));
  if (standIns.size > 0) for (const callee of listCallees(toolbox)) standIns.delete(toRecipient(callee));
  return standIns;
}

/** Chat templates and upstreams report every unknown name under `functions`. */
export const findStandIn = (recipient: string, toolbox: Toolbox): ClientTool | undefined =>
  listStandIns(toolbox).get(recipient.replace(/^functions\./, ""));

/** A conversion could break a strict schema, or a grammar other than Codex's for the whole patch format. */
const takesConvertedInput = ({ rule }: ClientTool): boolean =>
  rule === undefined || (rule.kind === "lark" && PATCH_KEYWORDS.every((keyword) => rule.source.includes(keyword)));

const standInForExec = ({ tool, write }: Writer<ShellCommand>): ClientTool => ({
  ...tool,
  convertInput(input) {
    const command = parseCommand(input);
    return "mistake" in command ? command : write(command);
  },
});

const standInForPatch = ({ tool, write }: Writer<string>): ClientTool => ({
  ...tool,
  convertInput(input) {
    const changes = parsePatch(input);
    return "mistake" in changes ? changes : write(formatPatch(changes));
  },
});

/** Only the command, its folder and its timeout are passed on, so the model cannot set a flag that lifts a sandbox. */
function findCommandWriter(tool: ClientTool): Writer<ShellCommand> | undefined {
  const { commandKey, timeoutKey } = SHELL_SIGNATURES.get(tool.name) ?? {};
  if (commandKey === undefined || !requiresOnly(tool, commandKey)) return undefined;
  const { type } = findProperty(tool, commandKey);
  if (type !== "array" && type !== "string") return undefined;
  const takesWorkdir = findProperty(tool, "workdir").type === "string";
  const takesTimeout = timeoutKey !== undefined && findProperty(tool, timeoutKey).type !== undefined;
  const write = (command: ShellCommand): string => {
    const rest: ShellCommand = takesWorkdir ? { words: command.words } : command;
    const words = rest.workdir === undefined ? rest.words : wrapInBash(toCommandLine(rest));
    return JSON.stringify({
      [commandKey]: type === "array" ? words : toCommandLine(rest),
      ...(takesWorkdir && { workdir: command.workdir }),
      ...(takesTimeout && { [timeoutKey]: command.timeoutMs }),
    });
  };
  return { tool, write };
}

function findPatchWriter(tool: ClientTool): Writer<string> | undefined {
  if (tool.name !== "apply_patch") return undefined;
  if (tool.kind === "custom") return { tool, write: (patch) => patch };
  const key = ["input", "patch"].find((it) => findProperty(tool, it).type === "string" && requiresOnly(tool, it));
  return key === undefined ? undefined : { tool, write: (patch) => JSON.stringify({ [key]: patch }) };
}

/** No line of a formatted patch can be the word that ends the here-document. */
function patchThroughShell(shell: Writer<ShellCommand> | undefined): Writer<string>[] {
  if (shell === undefined || !SHELL_SIGNATURES.get(shell.tool.name)?.appliesPatches) return [];
  const write = (patch: string): string => shell.write({ words: wrapInBash(`apply_patch <<'EOF'\n${patch}\nEOF\n`) });
  return [{ tool: shell.tool, write }];
}

function findProperty({ parameters }: ClientTool, key: string): JsonObject {
  const property = isJsonObject(parameters?.properties) ? parameters.properties[key] : undefined;
  return isJsonObject(property) ? property : {};
}

const requiresOnly = ({ parameters }: ClientTool, key: string): boolean =>
  !Array.isArray(parameters?.required) || parameters.required.every((required) => required === key);
