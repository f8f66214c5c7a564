import { z } from "zod";
import { findBubblewrap, withRemedy } from "../sandbox/bubblewrap.ts";
import type { CallLimits, Launcher } from "../sandbox/guest.ts";
import { JailedGuest } from "../sandbox/jailed-guest.ts";
import { type MemoryLimits, memoryBudgetBytes } from "../sandbox/memory.ts";
import type { Secrets } from "../sandbox/mounts.ts";
import { Pool, type PoolLimits } from "../sandbox/pool.ts";
import { runOnce } from "../sandbox/sandbox.ts";
import { SandboxSession } from "../sandbox/session.ts";
import type { Call, Listing, Tool, ToolResult, ToolSession } from "../tool.ts";
import { javaScriptJail } from "./jail.ts";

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

  open(): ToolSession {
    const session = new SandboxSession(this.#pool);
    return {
      async call(call: Call, signal: AbortSignal): Promise<ToolResult> {
        signal.throwIfAborted();
        const code = parseCode(call);
        return typeof code === "string" ? session.call({ input: code }, signal) : code;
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
