/** The Responses API over one WebSocket: messages wait their turn, and each is admitted as an HTTP request would be. */
import type { Socket } from "node:net";
import PQueue from "p-queue";
import type { Logger } from "pino";
import type { WebSocket } from "ws";
import { type Problem, RuntimeError } from "../../errors.ts";
import { SocketSession } from "../responses/socket-session.ts";
import type { MemoryHold } from "../run/body-memory.ts";
import type { KeyScope } from "../run/scope.ts";
import { httpStatus, openAiError } from "../run/wire-errors.ts";
import { parseJsonChunks } from "./bodies.ts";
import type { Drain } from "./drain.ts";
import { toClientProblem } from "./error-replies.ts";
import { GOING_AWAY } from "./upgrades.ts";

export const CONNECTION_MS: number = 3_600_000;
const MAX_WAITING_MESSAGES: number = 64;
/** As much as an HTTP reply buffers before its run has to wait. */
const BUFFERED_BYTES: number = 16_384;
const [NORMAL, POLICY_VIOLATION, TRY_AGAIN_LATER] = [1000, 1008, 1013] as const;

const TOO_OLD: Problem = {
  code: "websocket_connection_limit_reached",
  problem: "A connection lasts 60 minutes. Open a new one.",
};
const TOO_SLOW: Problem = {
  code: "request_timeout",
  problem: "A message did not arrive within limits.receiveSeconds.",
};
const TOO_MANY: Problem = {
  code: "queue_full",
  problem: `More than ${MAX_WAITING_MESSAGES} messages wait on this connection.`,
};

export interface SocketParts {
  readonly bodyMb: number;
  readonly keepAliveSeconds: number;
  readonly receiveSeconds: number | undefined;
  readonly drain: Drain;
  readonly log: Logger;
  openMemory(): MemoryHold;
  /** Checks the key and its limits anew, since either may have changed. Throws what an HTTP request would get. */
  admit(): Promise<KeyScope>;
}

interface HeldMessage {
  readonly memory: MemoryHold;
  release(): void;
  bytes: number;
}

export class ResponsesSocket {
  readonly #socket: WebSocket;
  readonly #parts: SocketParts;
  readonly #session: SocketSession = new SocketSession();
  readonly #turns: PQueue = new PQueue({ concurrency: 1 });
  readonly #hangUp: AbortController = new AbortController();
  /** The message that is arriving. Its bytes count as they come, as those of a body do. */
  #arriving: HeldMessage;
  #receiving: NodeJS.Timeout | undefined;
  /** Lets a turn go on that waits for the client to read. */
  #resume: () => void = () => undefined;

  constructor(socket: WebSocket, connection: Socket, parts: SocketParts) {
    this.#socket = socket;
    this.#parts = parts;
    this.#arriving = this.#holdNext();
    const pings = setInterval(() => this.#hasRoom && socket.ping(), parts.keepAliveSeconds * 1000);
    // It comes after the turn in progress, which is not cut short.
    const ageLimit = setTimeout(
      () => this.#turns.add(() => this.#end(NORMAL, TOO_OLD), { priority: 1 }),
      CONNECTION_MS,
    );

    connection.prependListener("data", (chunk: Buffer) => this.#count(chunk.length));
    socket.on("message", (message: Buffer) => this.#enqueue(message));
    socket.on("ping", (data) => this.#hasRoom && socket.pong(data));
    socket.on("error", (error) => parts.log.warn({ reason: error.message }, "connection failed"));
    socket.on("close", () => {
      clearInterval(pings);
      clearTimeout(ageLimit);
      clearTimeout(this.#receiving);
      this.#hangUp.abort();
      this.#resume();
      this.#arriving.release();
      void this.#turns.add(() => this.#session.close());
    });
  }

  get #hasRoom(): boolean {
    return this.#socket.bufferedAmount < BUFFERED_BYTES;
  }

  get #isOpen(): boolean {
    return this.#socket.readyState === this.#socket.OPEN;
  }

  #holdNext(): HeldMessage {
    const memory = this.#parts.openMemory();
    return { memory, release: memory.keep(), bytes: 0 };
  }

  #count(bytes: number): void {
    const { receiveSeconds, log } = this.#parts;
    this.#arriving.bytes += bytes;
    // Fewer bytes than this may be nothing but an hour's pongs.
    if (this.#arriving.bytes > BUFFERED_BYTES && receiveSeconds !== undefined)
      this.#receiving ??= setTimeout(() => this.#drop(TOO_SLOW), receiveSeconds * 1000);
    try {
      this.#arriving.memory.add(bytes);
    } catch (error) {
      this.#drop(toClientProblem(error, log));
    }
  }

  /** A socket that is only closing would go on gathering the message. */
  #drop(problem: Problem): void {
    this.#end(TRY_AGAIN_LATER, problem);
    this.#socket.terminate();
  }

  #enqueue(message: Buffer): void {
    if (!this.#isOpen) return;
    if (this.#turns.size >= MAX_WAITING_MESSAGES) {
      this.#end(POLICY_VIOLATION, TOO_MANY);
      return;
    }
    const { memory, release } = this.#arriving;
    clearTimeout(this.#receiving);
    this.#receiving = undefined;
    this.#arriving = this.#holdNext();
    void this.#turns.add(() => this.#serve(message, memory).finally(release));
  }

  async #serve(message: Buffer, memory: MemoryHold): Promise<void> {
    if (!this.#isOpen) return;
    const { admit, bodyMb, drain, log } = this.#parts;
    const turn = new AbortController();
    drain.waitFor(turn.signal);
    try {
      const scope = { ...(await admit()), memory };
      const body = await parseJsonChunks([message], bodyMb, memory);
      for await (const events of this.#session.takeTurn(scope, body, this.#hangUp.signal))
        for (const event of events) await this.#send(event);
    } catch (error) {
      const problem = toClientProblem(error, log);
      log.info({ status: httpStatus(problem), code: problem.code }, "request refused");
      if (error instanceof RuntimeError && error.code === "invalid_api_key") this.#end(POLICY_VIOLATION, problem);
      else await this.#send(toErrorEvent(problem));
    } finally {
      turn.abort();
    }
    // The client's next turn then goes through the load balancer again.
    if (drain.state !== "serving") this.#socket.close(GOING_AWAY, "The server is shutting down.");
  }

  /** Events are read only as fast as the client takes them. */
  async #send(event: object): Promise<void> {
    if (!this.#isOpen) return;
    const written = new Promise<void>((resolve) => {
      this.#resume = resolve;
      this.#socket.send(JSON.stringify(event), () => resolve());
    });
    if (!this.#hasRoom) await written;
  }

  #end(code: number, problem: Problem): void {
    if (this.#isOpen) this.#socket.send(JSON.stringify(toErrorEvent(problem)));
    this.#socket.close(code);
    this.#hangUp.abort();
  }
}

const toErrorEvent = (problem: Problem): object => ({
  type: "error",
  status: httpStatus(problem),
  ...openAiError(problem),
});
