/** The arguments of `container.exec`, and the same command as one line for a POSIX shell. */
import { isJsonObject } from "../../../harmony/message.ts";
import { parseJson } from "../../parse-json.ts";
import type { CallMistake } from "../conversation.ts";

export interface ShellCommand {
  /** The program and its arguments, as execvp takes them. */
  readonly words: readonly string[];
  readonly workdir?: string;
  readonly timeoutMs?: number;
}

const SHELL: RegExp = /^(?:(?:\/usr)?\/bin\/)?(?:ba)?sh$/;
/** Without `=`, which would make an assignment of the first word. */
const PLAIN_WORD: RegExp = /^[\w@%+:,./-]+$/;

export const wrapInBash = (script: string): string[] => ["bash", "-lc", script];

/** The model also writes `cmd` for `command`, and adds `workdir` and `timeout`, which are not declared. */
export function parseCommand(input: string): ShellCommand | CallMistake {
  const parsed = parseJson(input);
  const given = isJsonObject(parsed) ? parsed : {};
  const command = given.command ?? given.cmd;
  const words = typeof command === "string" ? wrapInBash(command) : command;
  if (!Array.isArray(words) || words.length === 0 || !words.every((word) => typeof word === "string"))
    return { mistake: 'the arguments must be JSON such as {"command": ["bash", "-lc", "ls"]}' };
  const workdir = given.workdir ?? "";
  if (typeof workdir !== "string") return { mistake: "workdir must be a string" };
  const timeout = given.timeout_ms ?? given.timeout;
  const hasTimeout = typeof timeout === "number" && timeout >= 1 && timeout <= Number.MAX_SAFE_INTEGER;
  return { words, workdir: workdir || undefined, timeoutMs: hasTimeout ? Math.round(timeout) : undefined };
}

/** The inverse of `parseCommand`, for a call that a client sends back. */
export const formatCommand = ({ words, workdir, timeoutMs }: ShellCommand): string =>
  JSON.stringify({ command: words, workdir, timeout: timeoutMs });

const quoteWord = (word: string): string => (PLAIN_WORD.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/**
 * A script comes out of its `bash -lc`, so that the client's permission rules see what runs. With a `workdir` it stays
 * inside, so that no part of it runs if `cd` fails. The parentheses keep a lasting shell in its own folder.
 */
export function toCommandLine({ words, workdir }: ShellCommand): string {
  const quoted = words.map(quoteWord).join(" ");
  if (workdir !== undefined) return `(cd -- ${quoteWord(workdir)} && ${quoted})`;
  const [program = "", flags = "", script = ""] = words;
  return words.length === 3 && SHELL.test(program) && /^-l?c$/.test(flags) ? script : quoted;
}
