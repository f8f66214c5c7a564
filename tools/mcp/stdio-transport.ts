import { type ChildProcess, type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type JSONRPCMessage, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import spawnCommand from "cross-spawn";
import { bestEffort } from "./failures.ts";
import { MessageReader } from "./message-reader.ts";
import type { StdioServer } from "./server.ts";

const IS_WINDOWS: boolean = process.platform === "win32";
/** How long a server has after the end of its input, and again after SIGTERM. */
const GRACE_SECONDS: number = 1;
/** Kills the group when its stdin closes, which happens when this process exits for any reason. */
const WATCHDOG: string = 'read _; sleep "$2"; kill -s TERM -- "-$1" && sleep "$2" && kill -s KILL -- "-$1"';

/** A server and all that it starts. A launcher such as npx passes on no SIGKILL, so signals go to the whole group. */
class ProcessGroup {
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

/** Far more than is ever shown, so that a secret is still whole when it is looked for. */
const KEPT_STDERR_CHARACTERS: number = 65_536;

/** Unlike the SDK's own, it stops a launcher's children too, and lives through an answer that is too large. */
export class StdioTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: Transport["onclose"];
  /** How the server exited, unless we closed it. */
  exit: string | undefined;
  stderrTail: string = "";
  readonly #server: StdioServer;
  #group: ProcessGroup | undefined;
  #closed: Promise<void> | undefined;

  constructor(server: StdioServer) {
    this.#server = server;
  }

  async start(): Promise<void> {
    const { cwd } = this.#server;
    if (this.#closed) throw new Error("it has been closed");
    // Node's own error would say that the command was not found.
    if (cwd && !existsSync(cwd)) throw new Error(`its working folder ${cwd} does not exist`);
    this.#group = new ProcessGroup(this.#server);
    const { leader } = this.#group;
    const started = once(leader, "spawn");
    const reader = new MessageReader();
    leader.stdout.on("data", (chunk: Buffer) => {
      for (const message of reader.read(chunk)) this.onmessage?.(message);
      // Node reads up to 32 chunks in one turn, which in a flood of short lines holds up other runs for a second.
      leader.stdout.pause();
      setImmediate(() => leader.stdout.resume());
    });
    leader.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.stderrTail = (this.stderrTail + text).slice(-KEPT_STDERR_CHARACTERS);
    });
    // A broken pipe is followed by the exit, which says more.
    for (const emitter of [leader, leader.stdin]) emitter.on("error", () => undefined);
    leader.on("exit", (code, signal) => {
      if (!this.#closed) this.exit = signal ? `it was killed by ${signal}` : `it exited with code ${code}`;
      void this.close();
    });
    await started;
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#group?.leader.stdin.write(serializeMessage(message));
  }

  close(): Promise<void> {
    this.#closed ??= Promise.resolve(this.#group?.stop()).then(() => this.onclose?.());
    return this.#closed;
  }
}
