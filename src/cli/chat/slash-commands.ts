import type { Chat } from "./conversation.ts";
import { EFFORTS } from "./saved.ts";
import { totalsTable } from "./tables.ts";

interface SlashCommand {
  readonly takes?: string;
  readonly summary: string;
  /** Returns what to tell the user. `argument` is empty if there is none. */
  run(chat: Chat, argument: string, signal: AbortSignal): string | Promise<string>;
}

const firstLine = (text: string): string =>
  text.replace(/^(.{0,60}).*/s, (all, start) => (all === start ? all : `${start}…`));

const COMMANDS: ReadonlyMap<string, SlashCommand> = new Map(
  Object.entries<SlashCommand>({
    usage: { summary: "what each answer has used", run: (chat) => totalsTable(chat.responses) },
    effort: {
      takes: "low|medium|high",
      summary: "how much the model reasons",
      run({ state }, argument) {
        const effort = EFFORTS.find((known) => known === (argument.toLowerCase() || state.effort));
        if (effort === undefined) return `The effort is one of ${EFFORTS.join(", ")}.`;
        state.effort = effort;
        return `The effort is ${effort}.`;
      },
    },
    system: {
      takes: "[TEXT]",
      summary: "show or set the system prompt",
      run({ state }, argument) {
        state.system = argument || state.system;
        return state.system === undefined ? "There is no system prompt." : `The system prompt is: ${state.system}`;
      },
    },
    model: {
      takes: "[NAME]",
      summary: "list the models, or go on with another",
      async run({ models, state }, name) {
        if (name === "")
          return models.runtime.models.map(({ id }) => `${id === models.card.id ? "*" : " "} ${id}`).join("\n");
        await models.switchTo(name);
        state.model = name;
        return describeModel(models);
      },
    },
    undo: {
      summary: "forget the last question and its answer",
      async run(chat) {
        const said = await chat.undo();
        return said === undefined
          ? "There is nothing to undo."
          : `Forgot "${firstLine(said)}". What its tools did stays done.`;
      },
    },
    compact: {
      summary: "replace the conversation by a summary, to free the context",
      async run(chat, _, signal) {
        if (chat.state.exchanges.length === 0) return "There is nothing to compact.";
        await chat.compact(signal);
        return "";
      },
    },
    clear: {
      summary: "begin a new conversation",
      run(chat) {
        chat.clear();
        return "The conversation is cleared.";
      },
    },
    help: { summary: "this list", run: () => listCommands() },
  }),
);

export const describeModel = ({ card, tools }: Chat["models"]): string =>
  `${card.id}, with ${tools.join(", ") || "no tools"}.`;

function listCommands(): string {
  const rows = [...COMMANDS, ["exit", { summary: "leave, as Ctrl-D does" }] as const].map(
    ([name, command]) => `/${name} ${"takes" in command ? command.takes : ""}`.padEnd(26) + command.summary,
  );
  const keys = `Ctrl-C cancels an answer. For several lines, end each with \\, put them between """, or paste them.`;
  return [...rows, keys, "Begin a message with // to send one that begins with /."].join("\n");
}

/** Undefined for a message to the model. A path, such as /etc/hosts, is no command. */
export function parseCommand(entry: string): { name: string; argument: string } | undefined {
  const [, name, argument = ""] = /^\/([^\s/]*)(?:\s+(.*))?$/s.exec(entry) ?? [];
  return name === undefined ? undefined : { name: name.toLowerCase(), argument };
}

export function runCommand(chat: Chat, name: string, argument: string, signal: AbortSignal): string | Promise<string> {
  const command = COMMANDS.get(name);
  if (command === undefined) return `There is no /${name}, and nothing was sent.\n${listCommands()}`;
  if (command.takes === undefined && argument !== "") return `/${name} takes nothing after it.`;
  return command.run(chat, argument, signal);
}
