import { type ChildProcess, type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import spawnCommand from "cross-spawn";
import { bestEffort } from "./failures.ts";
import type { StdioServer } from "./server.ts";

const IS_WINDOWS: boolean = process.platform === "win32";
/** How long a server has after the end of its input, and again after SIGTERM. */
const GRACE_SECONDS: number = 1;
/** Kills the group when its stdin closes, which happens when this process exits for any reason. */
const WATCHDOG: string = 'read _; sleep "$2"; kill -s TERM -- "-$1" && sleep "$2" && kill -s KILL -- "-$1"';

/** A server and all that it starts. A launcher such as npx passes on no SIGKILL, so signals go to the whole group. */
export class ProcessGroup {
  readonly leader: ChildProcessWithoutNullStreams;
  /** The leader has exited, and so has every process that shares its output. */
  readonly #gone: Promise<unknown>;
  readonly #watchdog: ChildProcess | undefined;

  constructor({ command, args = [], env, cwd }: StdioServer) {
    const defaults = getDefaultEnvironment();
    const options = { env: { ...defaults, ...env }, cwd, detached: !IS_WINDOWS, windowsHide: true };
    this.leader = spawnCommand(command, args, options) as ChildProcessWithoutNullStreams;
    this.#gone = new Promise((resolve) => this.leader.on("close", resolve));
    if (IS_WINDOWS || this.leader.pid === undefined) return;
    this.#watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "mcp-watchdog", `${this.leader.pid}`, `${GRACE_SECONDS}`], {
      env: defaults,
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
    });
    // Without a shell there is no watchdog, and a server learns of our exit only from the end of its stdin.
    this.#watchdog.on("error", () => undefined);
  }

  /** In the order that the protocol gives: end of input, SIGTERM, SIGKILL. */
  async stop(): Promise<void> {
    const { stdin, stdout, stderr } = this.leader;
    const steps = [() => stdin.end(), () => this.#signal("SIGTERM"), () => this.#signal("SIGKILL")];
    for (const step of steps) {
      step();
      await bestEffort(GRACE_SECONDS, this.#gone);
    }
    this.#watchdog?.kill("SIGKILL");
    // A daemon that has left the group may still hold the pipes.
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
  }

  #signal(signal: NodeJS.Signals): void {
    const { pid, exitCode } = this.leader;
    if (pid === undefined) return;
    try {
      if (!IS_WINDOWS) process.kill(-pid, signal);
      else if (exitCode === null) execFile("taskkill", ["/pid", `${pid}`, "/t", "/f"], () => undefined);
    } catch {
      // The group is empty already.
    }
  }
}
