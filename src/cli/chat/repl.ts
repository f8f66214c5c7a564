import { EventEmitter, once } from "node:events";
import { createInterface, type Key } from "node:readline";
import { RuntimeError } from "../../errors.ts";
import { showControls, styled } from "../output.ts";
import type { Chat } from "./conversation.ts";
import { appendHistory, Entries, HISTORY_LINES, readHistory } from "./entries.ts";
import { describeModel, parseCommand, runCommand } from "./slash-commands.ts";

/** Asks the terminal to mark where a paste starts and ends. */
const BRACKETED_PASTE = { on: "\u001b[?2004h", off: "\u001b[?2004l" } as const;

/** Talks until the person leaves, or `stop` fires. */
export async function runRepl(chat: Chat, stop: AbortSignal): Promise<void> {
  const { dataDir, saves } = chat.options;
  const output = process.stdout.isTTY ? process.stdout : process.stderr;
  const history = await readHistory(dataDir);
  const terminal = createInterface({ input: process.stdin, output, history, historySize: HISTORY_LINES, signal: stop });
  const entries = new Entries();
  /** Entries wait here while the model answers. */
  const typedAhead: string[] = [];
  const changes = new EventEmitter();
  let answering: AbortController | undefined;
  let isClosed = false;

  const prompt = (): void => {
    if (isClosed || answering !== undefined) return;
    terminal.setPrompt(styled("bold", entries.isOpen ? ". " : chat.awaited ? "Allow this call? (y/n) " : "> "));
    terminal.prompt(true);
  };
  const discardLine = (): void => {
    entries.discard();
    terminal.write(null, { ctrl: true, name: "e" });
    terminal.write(null, { ctrl: true, name: "u" });
  };
  process.stdin.on("keypress", (_text: string, key: Key) => {
    if (key.name === "paste-start" || key.name === "paste-end") entries.isPasting = key.name === "paste-start";
  });
  terminal.on("line", (line) => {
    const entry = entries.add(line);
    if (entry === undefined) prompt();
    else typedAhead.push(entry);
    changes.emit("change");
  });
  terminal.on("SIGINT", () => {
    if (answering !== undefined) return answering.abort();
    if (terminal.line === "" && !entries.isOpen) return terminal.close();
    discardLine();
    prompt();
  });
  terminal.on("close", () => {
    isClosed = true;
    answering?.abort();
    changes.emit("change");
  });

  /** Only what is typed after a question may answer it. */
  function discardTypedAhead(): void {
    const hasTyped = typedAhead.splice(0).length > 0 || entries.isOpen || terminal.line !== "";
    if (!hasTyped || isClosed) return;
    discardLine();
    output.write("What you typed before this question is not taken as its answer.\n");
  }

  async function handle(entry: string, signal: AbortSignal): Promise<void> {
    const command = parseCommand(entry);
    if (saves && !chat.awaited) await appendHistory(dataDir, entry);
    if (command === undefined) await chat.ask(entry.replace(/^\/\//, "/"), signal);
    else if (command.name === "exit" || command.name === "quit") terminal.close();
    else
      output.write(showControls(await runCommand(chat, command.name, command.argument, signal)).replace(/.$/s, "$&\n"));
  }

  output.write(`${describeModel(chat.models)} /help lists the commands.\n`);
  if (output.isTTY) output.write(BRACKETED_PASTE.on);
  try {
    prompt();
    while (!isClosed) {
      const entry = typedAhead.shift();
      if (entry === undefined) {
        await once(changes, "change");
        continue;
      }
      if (entry !== "") {
        answering = new AbortController();
        await handle(entry, answering.signal).catch(reportRefusal);
        answering = undefined;
        if (!isClosed) output.write("\n");
      }
      if (chat.awaited) discardTypedAhead();
      prompt();
    }
  } finally {
    output.write(output.isTTY ? `${BRACKETED_PASTE.off}\n` : "\n");
    terminal.close();
  }
}

function reportRefusal(error: unknown): void {
  if (!(error instanceof RuntimeError)) throw error;
  console.error(`error: ${showControls(error.message)}`);
}
