import type { Launcher } from "../sandbox/guest.ts";
import { memoryBudgetBytes } from "../sandbox/memory.ts";
import { Pool } from "../sandbox/pool.ts";
import { tryOut } from "../sandbox/sandbox.ts";
import { SandboxSession } from "../sandbox/session.ts";
import type { Tool, ToolSession } from "../tool.ts";
import { prepareEmbedded } from "./embedded.ts";
import { prepareNative } from "./native.ts";
import type { PythonSettings } from "./settings.ts";

export type { PythonSettings };

const DESCRIBE_ITSELF: string = `
import importlib.util, sys
wanted = ["numpy", "pandas", "matplotlib", "sympy"]
found = [name for name in wanted if importlib.util.find_spec(name)]
lists = {"with": found, "without": [name for name in wanted if name not in found]}
place = "" if sys.platform == "emscripten" else f" at {sys.executable}"
print(f"Python {sys.version.split()[0]}{place}", *(f"{word} {', '.join(names)}" for word, names in lists.items() if names), sep="; ")`;

/** A notebook for each session, in one of two sandboxes. There is no way to run code outside them. */
export class PythonTool implements Tool {
  /** Settles when the first sandbox is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly #pool: Pool;
  /** Undefined where the native sandbox is used. */
  #whyEmbedded: string | undefined;

  constructor(settings: PythonSettings) {
    this.#pool = new Pool(settings, memoryBudgetBytes("python", settings), (closing) =>
      this.#choose(settings, closing),
    );
    this.ready = this.#pool.ready;
  }

  async check(): Promise<string> {
    const python = await tryOut(await this.#pool.launcher, DESCRIBE_ITSELF, this.#pool.closing);
    if (this.#whyEmbedded !== undefined) return `embedded: ${python}. ${this.#whyEmbedded}`;
    const remedy = " Install those for it, or set python.executable to a Python that has them.";
    return `native, since bubblewrap works here: ${python}.${python.includes("; without ") ? remedy : ""}`;
  }

  open(): ToolSession {
    return new SandboxSession(this.#pool);
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #choose(settings: PythonSettings, closing: AbortSignal): Promise<Launcher> {
    if (settings.sandbox === "embedded") {
      this.#whyEmbedded = "python.sandbox asks for it. Set that to auto to use the machine's Python where it can be.";
      return prepareEmbedded(settings, closing);
    }
    try {
      return await prepareNative(settings, closing);
    } catch (error) {
      closing.throwIfAborted();
      const why = `The native sandbox cannot be used. ${(error as Error).message}`;
      if (settings.sandbox === "native") throw new Error(`${why} Or set python.sandbox to auto or embedded.`);
      this.#whyEmbedded = why;
      return prepareEmbedded(settings, closing);
    }
  }
}
