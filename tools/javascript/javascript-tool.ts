import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { z } from "zod";
import { PACKAGE_ROOT } from "../package-root.ts";
import { findBubblewrap, type Jail, withRemedy } from "../sandbox/bubblewrap.ts";
import { type CallLimits, type Launcher, STARTS_AT_ONCE } from "../sandbox/guest.ts";
import { JailedGuest } from "../sandbox/jailed-guest.ts";
import { type MemoryLimits, memoryBudgetBytes } from "../sandbox/memory.ts";
import type { Secrets } from "../sandbox/mounts.ts";
import { Pool, type PoolLimits } from "../sandbox/pool.ts";
import { runOnce } from "../sandbox/sandbox.ts";
import { SandboxSession } from "../sandbox/session.ts";
import type { Call, Listing, SessionOptions, Tool, ToolResult, ToolSession } from "../tool.ts";

const PACKAGES: readonly string[] = ["vm2", "acorn", "acorn-walk", "object-inspect"];
/** What Node takes besides its heap, with the stacks of its threads. */
const OVERHEAD_MB: number = 192;
/** Node's own threads, and a few to spare. */
const THREADS: number = 16;

/** A Node that was built as a shared library, as conda's is, keeps that beside its `bin`. */
function librariesOfNode(): string[] {
  const folder = join(process.execPath, "../../lib");
  return existsSync(folder) && readdirSync(folder).some((name) => name.startsWith("libnode.so")) ? [folder] : [];
}

/** Mounts the server's Node binary, the guest's code and its packages, all read-only. */
export function javaScriptJail({ timeoutSeconds, memoryMb, outputCharacters, hidden }: CallLimits & Secrets): Jail {
  const require = createRequire(import.meta.url);
  const own = ["package.json", "dist/tools/javascript/guest", "dist/tools/sandbox"];
  return {
    command: [
      ...[process.execPath, `--max-old-space-size=${memoryMb}`, "--v8-pool-size=2"],
      ...["/sandbox/dist/tools/javascript/guest/main.js", String(timeoutSeconds * 1000), String(outputCharacters)],
    ],
    folder: "/",
    environment: { LANG: "C.UTF-8" },
    readable: Object.fromEntries([
      ...[process.execPath, ...librariesOfNode()].map((path) => [path, path]),
      ...own.map((path) => [`/sandbox/${path}`, join(PACKAGE_ROOT, path)]),
      ...PACKAGES.map((name) => [`/sandbox/node_modules/${name}`, dirname(require.resolve(`${name}/package.json`))]),
    ]),
    hidden,
    memoryMb: memoryMb + OVERHEAD_MB,
    processes: THREADS,
  };
}

type JavaScriptSettings = CallLimits & PoolLimits & MemoryLimits & Secrets;

const START_BYTES: number = 32 * 2 ** 20;

const ARGUMENTS = z.object({ code: z.string() });
const LISTING: Listing = {
  functions: [
    {
      name: "run",
      description:
        "Runs JavaScript, and returns what it logs and the value of its last expression. Variables last between " +
        "calls, and top-level await works. There are no modules, files or network.",
      parameters: { type: "object", properties: { code: { type: "string" } }, required: ["code"] },
    },
  ],
};

async function prepare(limits: JavaScriptSettings, closing: AbortSignal): Promise<Launcher> {
  try {
    const [bubblewrap, jail] = [findBubblewrap(), javaScriptJail(limits)];
    const launcher: Launcher = {
      language: "JavaScript",
      printer: "console.log()",
      limits,
      diskMb: 0,
      warm: 1,
      startBytes: START_BYTES,
      startsAtOnce: STARTS_AT_ONCE,
      start: (onMeasured) => new JailedGuest(bubblewrap, jail, onMeasured),
    };
    await runOnce(launcher, "", closing).catch((error: Error) => {
      throw withRemedy(error, `Let every user read ${process.execPath} and this package's files.`);
    });
    return launcher;
  } catch (error) {
    closing.throwIfAborted();
    throw new Error(
      `The javascript tool is unavailable, since it runs only in bubblewrap. ${(error as Error).message}`,
    );
  }
}

/** The code to run, or what to tell the model. */
function parseCode({ name, input }: Call): string | ToolResult {
  const refuse = (problem: string): ToolResult => ({ output: `[ERROR] ${problem}`, failed: true });
  if (name !== undefined && name !== "run") return refuse(`There is no function ${JSON.stringify(name)}. Call run.`);
  try {
    return ARGUMENTS.parse(JSON.parse(input)).code;
  } catch (error) {
    const problem = error instanceof SyntaxError ? `are not JSON (${error.message})` : 'have no string under "code"';
    return refuse(`The arguments ${problem}. Send an object such as {"code": "6 * 7"}.`);
  }
}

/** A notebook for each session: vm2, in a Node process of its own, in bubblewrap. */
export class JavaScriptTool implements Tool {
  readonly usesContainer: boolean = true;
  /** Settles when the first sandbox is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly #pool: Pool;

  constructor(settings: JavaScriptSettings) {
    this.#pool = new Pool(settings, memoryBudgetBytes("javascript", settings), (closing) => prepare(settings, closing));
    this.ready = this.#pool.ready;
  }

  async list(): Promise<Listing> {
    await this.#pool.launcher;
    return LISTING;
  }

  async check(): Promise<string> {
    await runOnce(await this.#pool.launcher, "6 * 7", this.#pool.closing);
    return `vm2 on Node ${process.versions.node}, in bubblewrap.`;
  }

  open(options?: SessionOptions): ToolSession {
    const session = new SandboxSession(this.#pool, options?.key);
    return {
      async call(call: Call, signal: AbortSignal): Promise<ToolResult> {
        signal.throwIfAborted();
        const code = parseCode(call);
        return typeof code === "string" ? session.call({ input: code, resumes: call.resumes }, signal) : code;
      },
      rest: () => session.rest(),
      releaseSandbox: () => session.rest(),
      close: () => session.close(),
    };
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}
