/** Turns each of the shell's functions into a command for the sandbox. */
import { z } from "zod";
import type { Command } from "../sandbox/protocol.ts";
import type { Call } from "../tool.ts";
import { toScriptArgv } from "./programs.ts";

const path = z.string().nullish();
const count = z.int().nullish();
const argv = z.union([z.string().min(1), z.array(z.string()).min(1)]).nullish();
const milliseconds = z.number().positive().nullish();

/** The declaration has only `command`. The model also writes the others. */
const EXEC = z
  .object({ command: argv, cmd: argv, workdir: path, timeout: milliseconds, timeout_ms: milliseconds })
  .transform(({ command, cmd, workdir, timeout, timeout_ms }, context): Command => {
    const given = command ?? cmd;
    if (!given) context.addIssue('Expected "command", such as ["bash", "-lc", "ls"].');
    const timeoutMs = timeout_ms ?? timeout;
    return {
      argv: typeof given === "string" ? ["bash", "-lc", given] : (given ?? []),
      folder: workdir ?? undefined,
      timeoutSeconds: timeoutMs ? timeoutMs / 1000 : undefined,
    };
  });

const APPLY_PATCH = z
  .object({ patch: z.string() })
  .transform(({ patch }): Command => ({ argv: toScriptArgv("apply_patch.py"), stdin: patch }));

const browse = (name: string, shape: z.ZodRawShape): z.ZodType<Command> =>
  z.object(shape).transform((given) => ({ argv: [...toScriptArgv("browse.py"), name], stdin: JSON.stringify(given) }));

const FUNCTIONS: ReadonlyMap<string, z.ZodType<Command>> = new Map([
  ["exec", EXEC],
  ["apply_patch", APPLY_PATCH],
  ["print_tree", browse("print_tree", { path, depth: count })],
  ["list_dir", browse("list_dir", { path, depth: count })],
  ["search", browse("search", { path, query: z.string().min(1), max_results: count })],
  [
    "open_file",
    browse("open_file", { path: z.string(), line_start: count, line_end: count, line_numbers: z.boolean().nullish() }),
  ],
]);

/** The command, or what is wrong with the call. */
export function parseShellCall({ name = "exec", input }: Call): Command | string {
  const schema = FUNCTIONS.get(name);
  if (schema === undefined)
    return `There is no function ${JSON.stringify(name)}. There are: ${[...FUNCTIONS.keys()].join(", ")}.`;
  const isBarePatch = name === "apply_patch" && input.trimStart().startsWith("***");
  try {
    const parsed = schema.safeParse(isBarePatch ? { patch: input } : JSON.parse(input.trim() || "{}"));
    return parsed.success ? parsed.data : `The arguments do not fit.\n${z.prettifyError(parsed.error)}`;
  } catch (error) {
    return `The arguments are not JSON (${(error as Error).message}).`;
  }
}
