import { once } from "node:events";
import { existsSync } from "node:fs";
import { type JSONRPCMessage, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { MessageReader } from "./message-reader.ts";
import { ProcessGroup } from "./process-group.ts";
import type { StdioServer } from "./server.ts";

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
