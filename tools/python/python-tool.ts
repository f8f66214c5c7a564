import type { Launcher } from "../sandbox/guest.ts";
import { memoryBudgetBytes } from "../sandbox/memory.ts";
import { Pool } from "../sandbox/pool.ts";
import { type Cell, joinLines, runOnce } from "../sandbox/sandbox.ts";
import { SandboxSession } from "../sandbox/session.ts";
import type { SessionOptions, Tool, ToolResult, ToolSession } from "../tool.ts";
import { runAbortable } from "../until.ts";
import { type ChosenSandbox, chooseSandbox } from "./choose.ts";
import { LazyInstaller } from "./packages/first-need.ts";
import { describeToModel, describeToOperator, lacksPackage } from "./packages/notes.ts";
import type { PythonSettings } from "./settings.ts";

export type { PythonSettings };

const DESCRIBE_ITSELF: string = `
import importlib.util, sys
wanted = ["numpy", "pandas", "matplotlib", "sympy", "mpmath"]
found = [name for name in wanted if importlib.util.find_spec(name)]
lists = {"with": found, "without": [name for name in wanted if name not in found]}
place = "" if sys.platform == "emscripten" else f" at {sys.executable}"
print(f"Python {sys.version.split()[0]}{place}", *(f"{word} {', '.join(names)}" for word, names in lists.items() if names), sep="; ")`;

interface Setup {
  readonly chosen: ChosenSandbox;
  readonly launcher: Launcher;
  readonly firstNeed: LazyInstaller;
}

/** A notebook for each session, in one of two sandboxes. There is no way to run code outside them. */
export class PythonTool implements Tool {
  /** Settles when the first sandbox is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly #closing: AbortController = new AbortController();
  readonly #pool: Pool;
  readonly #setup: Promise<Setup>;
  #optimizing: Promise<void> = Promise.resolve();

  /** `warn` is called for problems that do not stop a run. */
  constructor(settings: PythonSettings, warn: (warning: string) => void = () => undefined) {
    this.#setup = this.#setUp(settings, warn);
    this.#pool = new Pool(settings, memoryBudgetBytes("python", settings), async () => (await this.#setup).launcher);
    this.ready = this.#pool.ready;
  }

  /** Downloads nothing. */
  async check(): Promise<string> {
    const { chosen, launcher } = await this.#setup;
    const { whyEmbedded, packages } = chosen;
    const python = await runOnce(launcher, DESCRIBE_ITSELF, this.#pool.closing);
    const remedy = python.includes("; without ")
      ? " Add more with `runtime packages add`, or set python.executable to a Python that has them."
      : "";
    return joinLines(
      whyEmbedded === undefined
        ? `native, since bubblewrap works here: ${python}.${remedy}`
        : `embedded: ${python}. ${whyEmbedded}`,
      ...describeToOperator(packages),
    );
  }

  /** Why the sandboxes are embedded ones, which run no commands. Undefined if they are native. */
  async findWhyEmbedded(): Promise<string | undefined> {
    return (await this.#setup).chosen.whyEmbedded;
  }

  open(options?: SessionOptions): ToolSession {
    const session = new SandboxSession(this.#pool, options?.key);
    return {
      call: (call, signal) => this.#callWithPackages(session, call, signal),
      rest: () => session.rest(),
      releaseSandbox: () => session.rest(),
      close: () => session.close(),
    };
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error("The tool is closed."));
    await this.#pool.close();
    await Promise.allSettled([this.#setup.then(({ firstNeed }) => firstNeed.settled), this.#optimizing]);
  }

  async #setUp(settings: PythonSettings, warn: (warning: string) => void): Promise<Setup> {
    const closing = this.#closing.signal;
    const chosen = await chooseSandbox(settings, closing);
    const launcher = await chosen.prepare();
    const inBackground = (work: () => Promise<void>): void => {
      this.#optimizing = this.#optimizing.then(work).catch((error: Error) => {
        if (!closing.aborted) warn(error.message);
      });
    };
    // An earlier process may have ended before this was done.
    inBackground(chosen.optimize);
    const onInstalled = (): void =>
      inBackground(async () => {
        await chosen.optimize();
        // An embedded spare from before would take seconds to import sympy.
        await this.#pool.replaceSpares();
      });
    const firstNeed = new LazyInstaller(chosen.packages, { onInstalled, onFailure: warn }, closing);
    return { chosen, launcher, firstNeed };
  }

  async #callWithPackages(session: SandboxSession, call: Cell, signal: AbortSignal): Promise<ToolResult> {
    const { chosen, firstNeed } = await runAbortable([signal], () => this.#setup);
    const fetchMissing = (): Promise<void> => runAbortable([signal], () => firstNeed.fetch());
    if (firstNeed.isNeededBy(call.input)) await fetchMissing();
    const result = await session.call(call, signal);
    if (!lacksPackage(call.input, result.command?.stderr ?? result.output)) return result;
    // The model is about to choose from the list, so it should be the whole one.
    await fetchMissing();
    return { ...result, output: joinLines(result.output, describeToModel(chosen.packages)) };
  }
}
