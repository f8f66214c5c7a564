import { on } from "node:events";
import { createInterface, type Key } from "node:readline";
import { RuntimeError } from "../../errors.ts";
import { styled } from "../output.ts";
import { type Chat, EFFORTS } from "./conversation.ts";
import { appendHistory, Entries, HISTORY_LINES, readHistory } from "./entries.ts";
import { totalsTable } from "./tables.ts";

const HELP: string = `/usage                    what each answer has used
/effort low|medium|high   how much the model reasons
/clear                    forget the conversation
/exit                     leave, as Ctrl-D does
Ctrl-C cancels an answer. For several lines, end each with \\, put them between """, or paste them.`;

/** Asks the terminal to mark where a paste starts and ends. */
const BRACKETED_PASTE = { on: "\u001b[?2004h", off: "\u001b[?2004l" } as const;

function runCommand(chat: Chat, name: string, argument: string | undefined): string {
  if (name === "usage") return totalsTable(chat.responses);
  if (name === "clear") {
    chat.clear();
    return "The conversation is cleared.";
  }
  if (name !== "effort") return name === "help" ? HELP : `There is no /${name}.\n${HELP}`;
  const effort = EFFORTS.find((known) => known === (argument ?? chat.effort));
  if (effort === undefined) return `The effort is one of ${EFFORTS.join(", ")}.`;
  chat.effort = effort;
  return `The effort is ${effort}.`;
}

/** Talks until the person leaves, or `stop` fires. */
export async function runRepl(chat: Chat, dataDir: string, stop: AbortSignal): Promise<void> {
  const output = process.stdout.isTTY ? process.stdout : process.stderr;
  const history = await readHistory(dataDir);
  const terminal = createInterface({ input: process.stdin, output, history, historySize: HISTORY_LINES, signal: stop });
  const entries = new Entries();
  let answering: AbortController | undefined;
  let isClosed = false;

  const prompt = (): void => {
    if (isClosed || answering !== undefined) return;
    terminal.setPrompt(styled("bold", entries.isOpen ? ". " : chat.awaited ? "Allow this call? (y/n) " : "> "));
    terminal.prompt(true);
  };
  process.stdin.on("keypress", (_text: string, key: Key) => {
    if (key.name === "paste-start" || key.name === "paste-end") entries.isPasting = key.name === "paste-start";
  });
  terminal.on("line", (line) => {
    const entry = entries.add(line);
    if (entry === undefined) prompt();
    else terminal.emit("entry", entry);
  });
  terminal.on("SIGINT", () => {
    if (answering !== undefined) return answering.abort();
    if (terminal.line === "" && !entries.isOpen) return terminal.close();
    entries.discard();
    terminal.write(null, { ctrl: true, name: "e" });
    terminal.write(null, { ctrl: true, name: "u" });
    prompt();
  });
  terminal.on("close", () => {
    isClosed = true;
    answering?.abort();
  });

  const { id } = chat.runtime.model;
  output.write(`${id}, with ${chat.options.tools.join(", ") || "no tools"}. /help lists the commands.\n`);
  if (output.isTTY) output.write(BRACKETED_PASTE.on);
  try {
    prompt();
    for await (const [entry] of on(terminal, "entry", { close: ["close"] }) as AsyncIterable<[string]>) {
      const [, command, argument] = /^\/([a-z]+)(?: +(\S+))?$/.exec(entry.toLowerCase()) ?? [];
      if (isClosed || command === "exit" || command === "quit") break;
      if (entry !== "" && !chat.awaited) await appendHistory(dataDir, entry);
      if (command !== undefined) {
        output.write(`${runCommand(chat, command, argument)}\n\n`);
      } else if (entry !== "") {
        answering = new AbortController();
        await chat.ask(entry, answering.signal).catch(reportRefusal);
        answering = undefined;
        output.write("\n");
      }
      prompt();
    }
  } finally {
    output.write(output.isTTY ? `${BRACKETED_PASTE.off}\n` : "\n");
    terminal.close();
  }
}

function reportRefusal(error: unknown): void {
  if (!(error instanceof RuntimeError)) throw error;
  console.error(`error: ${error.message}${error.code === "context_length_exceeded" ? " /clear starts afresh." : ""}`);
}
