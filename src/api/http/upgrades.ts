/** Requests to upgrade to a WebSocket go through the same middleware as any other, and get the same errors. */
import { IncomingMessage, type RequestListener, type Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { type WebSocket, WebSocketServer } from "ws";

export const GOING_AWAY: number = 1001;

/**
 * Once a server takes upgrades, Node reads no body of any request that offers one. Java's client offers h2c with every
 * request, so only a WebSocket counts as an upgrade here.
 */
export class ApiRequest extends IncomingMessage {
  #offersUpgrade: boolean = false;

  get upgrade(): boolean {
    return this.#offersUpgrade && this.method === "GET" && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(isOffered: boolean | null) {
    // The base class's constructor sets it to null, before this class has its fields.
    if (isOffered !== null) this.#offersUpgrade = isOffered;
  }
}

export class Upgrades {
  readonly #sockets: WebSocketServer;

  constructor(maxMessageBytes: number) {
    // A client that sends pings and reads nothing would otherwise fill the memory with pongs.
    this.#sockets = new WebSocketServer({ noServer: true, maxPayload: maxMessageBytes, autoPong: false });
  }

  route(server: Server, handle: RequestListener): void {
    server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
      socket.on("error", () => socket.destroy());
      socket.unshift(head);
      const reply = new ServerResponse(request);
      reply.shouldKeepAlive = false;
      reply.assignSocket(socket);
      reply.on("finish", () => socket.destroySoon());
      handle(request, reply);
    });
  }

  /** `use` is not called if the handshake is malformed, which is then answered with a 400. */
  accept(request: IncomingMessage, use: (socket: WebSocket) => void): void {
    this.#sockets.handleUpgrade(request, request.socket, Buffer.alloc(0), use);
  }

  close(): void {
    for (const socket of this.#sockets.clients) socket.close(GOING_AWAY, "The server is shutting down.");
  }

  terminate(): void {
    for (const socket of this.#sockets.clients) socket.terminate();
  }
}
