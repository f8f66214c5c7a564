/** The `runtime` command in this process, where its modules are already loaded. */
import { Console } from "node:console";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import PQueue from "p-queue";
import { vi } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { setVariables } from "./environment.ts";

/** A command has the process's streams, variables and exit code to itself. */
const turns = new PQueue({ concurrency: 1 });
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];
const EXITED = Symbol("exited");

function exit(code) {
  process.exitCode = code;
  throw EXITED;
}

async function borrowingProcess(args, input, env) {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const { log, error } = new Console(stdout, stderr);
  const streams = { stdin: Readable.from([Buffer.from(input)]), stdout, stderr };
  const spies = [
    ...Object.entries(streams).map(([name, stream]) => vi.spyOn(process, name, "get").mockReturnValue(stream)),
    ...Object.entries({ log, error }).map(([name, print]) => vi.spyOn(console, name).mockImplementation(print)),
    vi.spyOn(process, "exit").mockImplementation(exit),
  ];
  const restoreVariables = setVariables({ ...process.env, ...env });
  const handlers = new Set(SIGNALS.flatMap((signal) => process.listeners(signal)));
  let code = 0;
  try {
    await runProgram(args.map(String));
  } catch (thrown) {
    if (thrown !== EXITED) throw thrown;
  } finally {
    [code, process.exitCode] = [process.exitCode ?? 0, undefined];
    for (const signal of SIGNALS)
      for (const handler of process.listeners(signal)) if (!handlers.has(handler)) process.off(signal, handler);
    restoreVariables();
    for (const spy of spies) spy.mockRestore();
    stdout.end();
    stderr.end();
  }
  const [out, err] = await printed;
  return { stdout: out, stderr: err, code };
}

export const runInProcess = (args, { input = "", env } = {}) => turns.add(() => borrowingProcess(args, input, env));
