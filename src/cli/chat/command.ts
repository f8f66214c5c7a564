import { text } from "node:stream/consumers";
import { Command, InvalidArgumentError, Option } from "commander";
import { describePlacement } from "../../engine/onnx/placement.ts";
import { RuntimeError } from "../../errors.ts";
import { type LoadedSettings, loadSettings } from "../../settings/load.ts";
import { SETTINGS } from "../../settings/schema.ts";
import { downloadHooks } from "../download-hooks.ts";
import { appendValue, type CommonFlags, toSettings, wholeNumber, withModelFlags, withPriceFlags } from "../options.ts";
import { showControls, styled } from "../output.ts";
import { onStopSignal } from "../signals.ts";
import { ChatModels } from "./chat-models.ts";
import { Chat } from "./conversation.ts";
import { fileParts } from "./files.ts";
import type { ChatRuntime } from "./remote.ts";
import { runRepl } from "./repl.ts";
import { EFFORTS, findChat, newChatId, type SavedChat } from "./saved.ts";
import { chatsTable } from "./tables.ts";
import { answerView, jsonView, openTerminalView } from "./views.ts";

interface ConversationFlags {
  readonly system?: string;
  readonly effort?: SavedChat["effort"];
  readonly temperature?: number;
  readonly topP?: number;
  readonly topK?: number;
  readonly seed?: number;
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  readonly maxTokens?: number;
}

type ChatFlags = CommonFlags &
  ConversationFlags & {
    readonly url?: string;
    readonly file?: string[];
    readonly approve?: boolean;
    readonly continue?: boolean;
    readonly resume?: string | true;
    readonly save: boolean;
  };

/** The runtime checks its range. */
function decimal(given: string): number {
  if (/^-?(?:\d+\.?\d*|\.\d+)$/.test(given)) return Number(given);
  throw new InvalidArgumentError("Write a number, such as 0.7.");
}

const INTERRUPTED_EXIT: number = 130;

export const chatCommand = (): Command =>
  withPriceFlags(withModelFlags(new Command("chat")))
    .argument("[prompt...]", 'the question; "-" among its words stands for standard input')
    .option("--url <url>", "use a running server; RUNTIME_API_KEY holds the key, if it needs one")
    .option("--file <path>", "put a file in python's /mnt/data; may repeat", appendValue)
    .option("--approve", "let MCP tools that may change something run without asking")
    .option("-s, --system <text>", "the system prompt")
    .addOption(new Option("--effort <effort>", "how much the model reasons; medium by default").choices(EFFORTS))
    .option("--temperature <number>", "0 always takes the likeliest token", decimal)
    .option("--top-p <number>", "sample from the likeliest tokens that make up this share", decimal)
    .option("--top-k <count>", "sample from this many of the likeliest tokens", decimal)
    .option("--seed <number>", "makes sampling repeatable", decimal)
    .option("--presence-penalty <number>", "against tokens that the round has used", decimal)
    .option("--frequency-penalty <number>", "the same, for each use", decimal)
    .option("--max-tokens <count>", "the most that one answer may generate", wholeNumber)
    .addOption(new Option("-c, --continue", "go on with the latest conversation").conflicts("resume"))
    .option("--resume [id]", "go on with that conversation; without an id, list them")
    .option("--no-save", "keep none of this conversation's text on disk")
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

/** Imports lazily, since a client of a remote server needs none of the runtime's modules. */
async function openRuntime(
  url: string | undefined,
  flags: CommonFlags,
  { slots }: LoadedSettings,
  mayAsk: boolean,
): Promise<ChatRuntime> {
  if (url !== undefined)
    return (await import("./remote.ts")).connectToServer(url, flags.model, process.env.RUNTIME_API_KEY);
  const { createRuntime } = await import("../../index.ts");
  // The exporter tries a collector that is down for ten seconds, and the command could not exit until then.
  process.env.OTEL_EXPORTER_OTLP_TIMEOUT ??= "1000";
  const hooks = downloadHooks(flags.yes);
  // A conversation holds the terminal, so a question about a download could not be answered.
  const confirmDownload = mayAsk ? hooks.confirmDownload : () => flags.yes === true;
  return createRuntime({ ...toSettings(flags), ...hooks, confirmDownload, slots: slots ?? 1 });
}

/** A flag overrides what a saved conversation had. */
function applyFlags(saved: SavedChat | undefined, flags: ConversationFlags, model: string): SavedChat {
  const given: SavedChat["sampling"] = {
    temperature: flags.temperature,
    top_p: flags.topP,
    top_k: flags.topK,
    seed: flags.seed,
    presence_penalty: flags.presencePenalty,
    frequency_penalty: flags.frequencyPenalty,
    max_output_tokens: flags.maxTokens,
  };
  const sampling = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  return {
    version: 1,
    id: saved?.id ?? newChatId(),
    model,
    system: (flags.system ?? saved?.system) || undefined,
    effort: flags.effort ?? saved?.effort ?? "medium",
    sampling: { ...saved?.sampling, ...sampling },
    exchanges: saved?.exchanges ?? [],
  };
}

/** Leaves the flags that are settings. */
function toRuntimeFlags(flags: ChatFlags): CommonFlags {
  const isSetting = (name: string): boolean => name in SETTINGS.shape || ["config", "yes"].includes(name);
  return Object.fromEntries(Object.entries(flags).filter(([name]) => isSetting(name)));
}

function describeResumed({ id, exchanges }: SavedChat): string {
  const last = exchanges.at(-1)?.said.replace(/\s+/g, " ").slice(0, 60) ?? "";
  return `Going on with conversation ${id}. Its last question was: ${showControls(last)}`;
}

async function chat(words: string[], flags: ChatFlags): Promise<void> {
  const { url, resume, approve, save } = flags;
  const runtimeFlags = toRuntimeFlags(flags);
  const settings = await loadSettings(toSettings(runtimeFlags), process.env);
  const { dataDir } = settings;
  if (resume === true) return console.log(await chatsTable(dataDir));
  const saved = flags.continue || resume !== undefined ? await findChat(dataDir, resume) : undefined;
  // The address is not reused by itself, since RUNTIME_API_KEY may now be another server's.
  if (saved?.url !== undefined && url === undefined && flags.model === undefined) {
    const problem = `That conversation was held with the server at ${saved.url}.`;
    throw new RuntimeError({
      code: "invalid_value",
      problem,
      remedy: "Give that with --url, or a --model to run here.",
    });
  }
  const namedTools = flags.tools === undefined ? saved?.tools : settings.tools;
  const tools = namedTools as CommonFlags["tools"];
  const prompt = await readPrompt(words);
  const files = await fileParts(flags.file ?? []);
  const setup = {
    isLocal: url === undefined,
    namedTools,
    hasFiles: files.length > 0,
    open: (model: string | undefined, isFirst: boolean) =>
      openRuntime(url, { ...runtimeFlags, tools, model }, settings, isFirst),
  };
  const named = flags.model ?? saved?.model;
  const models = await ChatModels.open(setup, named);
  try {
    if (files.length > 0 && !models.tools.some((name) => name === "python" || name === "shell")) {
      const problem = "Only python can read a --file, and it is off.";
      throw new RuntimeError({ code: "invalid_value", problem, remedy: "Add it to --tools, or pipe the text in." });
    }
    const isTerminal = !flags.json && process.stdout.isTTY;
    const view = isTerminal ? await openTerminalView() : flags.json ? jsonView : answerView;
    const model = named ?? (setup.isLocal && settings.isModelGiven ? settings.model : models.card.id);
    const state = { ...applyFlags(saved, flags, model), url, tools: namedTools };
    const conversation = new Chat(models, state, { view, files, dataDir, approvesAll: approve === true, saves: save });
    if (isTerminal) console.error(styled("dim", describePlacement(models.card.placement)));
    if (isTerminal && saved) console.error(styled("dim", describeResumed(saved)));
    const open = conversation.awaited;
    if (open)
      console.error(
        showControls(`This call waits for a yes or a no: ${open.server_label}.${open.name} ${open.arguments}`),
      );
    for (const warning of models.card.placement.warnings ?? []) console.error(warning);
    const stop = new AbortController();
    onStopSignal(() => stop.abort());
    // A reader such as `head` may close the pipe early.
    process.stdout.on("error", () => stop.abort());

    if (prompt === undefined) return await runRepl(conversation, stop.signal);
    const status = await conversation.ask(prompt, stop.signal);
    if (status !== "completed") process.exitCode = status === "cancelled" ? INTERRUPTED_EXIT : 1;
    const { awaited } = conversation;
    if (awaited === undefined) return;
    const problem = `The model wants to call ${awaited.server_label}.${awaited.name}, which may change something.`;
    throw new RuntimeError({ code: "approval_needed", problem, remedy: "Pass --approve to allow such calls." });
  } finally {
    await models.runtime.close();
  }
}
