import { text } from "node:stream/consumers";
import { Command, Option } from "commander";
import type { ReasoningEffort } from "../../../harmony/message.ts";
import { describePlacement } from "../../engine/onnx/placement.ts";
import { RuntimeError } from "../../errors.ts";
import type { Runtime } from "../../index.ts";
import { type LoadedSettings, loadSettings } from "../../settings/load.ts";
import { TOOL_NAMES } from "../../settings/schema.ts";
import { downloadHooks } from "../download-hooks.ts";
import { appendValue, type CommonFlags, toSettings, withModelFlags, withPriceFlags } from "../options.ts";
import { styled } from "../output.ts";
import { onStopSignal } from "../signals.ts";
import { Chat, type ChatRuntime, EFFORTS } from "./conversation.ts";
import { fileParts } from "./files.ts";
import { runRepl } from "./repl.ts";
import { answerView, jsonView, terminalView } from "./views.ts";

type ChatFlags = CommonFlags & {
  readonly url?: string;
  readonly effort: ReasoningEffort;
  readonly file?: string[];
  readonly approve?: boolean;
};

const INTERRUPTED_EXIT: number = 130;

export const chatCommand = (): Command =>
  withPriceFlags(withModelFlags(new Command("chat")))
    .argument("[prompt...]", 'the question; "-" among its words stands for standard input')
    .option("--url <url>", "use a running server; RUNTIME_API_KEY holds the key, if it needs one")
    .option("--file <path>", "put a file in python's /mnt/data; may repeat", appendValue)
    .option("--approve", "let MCP tools that may change something run without asking")
    .addOption(new Option("--effort <effort>", "how much the model reasons").choices(EFFORTS).default("medium"))
    .configureOutput({
      outputError: (message, write) =>
        write(message.replace(/^(.*unknown option '-[^-].*)/, "$1. Put -- before a prompt that begins with a dash.")),
    })
    .action(chat);

/** Undefined in an interactive session. Given a prompt, stdin is not read: in a script it may never close. */
async function readPrompt(words: readonly string[]): Promise<string | undefined> {
  if (words.length === 0 && process.stdin.isTTY) return undefined;
  const piped = words.length === 0 || words.includes("-") ? `\n\n${await text(process.stdin)}\n\n` : "";
  const prompt = (words.length === 0 ? piped : words.map((word) => (word === "-" ? piped : word)).join(" ")).trim();
  if (prompt !== "") return prompt;
  throw new RuntimeError({
    code: "invalid_value",
    problem: "The prompt is empty.",
    remedy: "Give one as an argument, or pipe it in.",
  });
}

/** Tools confuse a model that was not trained on them, so it gets them only if the user asks. */
function toolsOffered(
  model: Runtime["model"],
  named: readonly string[] | undefined,
  hasFiles: boolean,
): readonly string[] {
  const permitted = model.builtin_tools;
  if (named === undefined) return model.native_tools || hasFiles ? permitted : [];
  const isMcp = (name: string): boolean => !TOOL_NAMES.some((builtin) => builtin === name);
  return permitted.filter((name) => named.includes(name) || (named.length > 0 && isMcp(name)));
}

/** Imports lazily, since a client of a remote server needs none of the runtime's modules. */
async function openRuntime(
  url: string | undefined,
  flags: CommonFlags,
  { slots }: LoadedSettings,
): Promise<ChatRuntime> {
  if (url !== undefined)
    return (await import("./remote.ts")).connectToServer(url, flags.model, process.env.RUNTIME_API_KEY);
  const { createRuntime } = await import("../../index.ts");
  return createRuntime({ ...toSettings(flags), ...downloadHooks(flags.yes), slots: slots ?? 1 });
}

async function chat(words: string[], { url, effort, file = [], approve, ...flags }: ChatFlags): Promise<void> {
  const prompt = await readPrompt(words);
  const files = await fileParts(file);
  const settings = await loadSettings(toSettings(flags), process.env);
  const runtime = await openRuntime(url, flags, settings);
  try {
    const view = flags.json ? jsonView : process.stdout.isTTY ? terminalView : answerView;
    const tools = toolsOffered(runtime.model, flags.tools === undefined ? undefined : settings.tools, files.length > 0);
    if (files.length > 0 && !tools.includes("python")) {
      const problem = "Only python can read a --file, and it is off.";
      throw new RuntimeError({ code: "invalid_value", problem, remedy: "Add it to --tools, or pipe the text in." });
    }
    const { dataDir } = settings;
    const conversation = new Chat(runtime, { view, tools, effort, files, dataDir, approvesAll: approve === true });
    if (view === terminalView) console.error(styled("dim", describePlacement(runtime.model.placement)));
    for (const warning of runtime.model.placement.warnings ?? []) console.error(warning);
    const stop = new AbortController();
    onStopSignal(() => stop.abort());
    // A reader such as `head` may close the pipe early.
    process.stdout.on("error", () => stop.abort());

    if (prompt === undefined) return await runRepl(conversation, settings.dataDir, stop.signal);
    const status = await conversation.ask(prompt, stop.signal);
    if (status !== "completed") process.exitCode = status === "cancelled" ? INTERRUPTED_EXIT : 1;
    const { awaited } = conversation;
    if (awaited === undefined) return;
    const problem = `The model wants to call ${awaited.server_label}.${awaited.name}, which may change something.`;
    throw new RuntimeError({ code: "approval_needed", problem, remedy: "Pass --approve to allow such calls." });
  } finally {
    await runtime.close();
  }
}
