/** Limits on connections, and on how long a request may take to arrive. */
import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { Middleware } from "koa";
import { RuntimeError } from "../../errors.ts";
import type { BodyLimits } from "./bodies.ts";

const MAX_HEADERS_MS: number = 60_000;

export interface ConnectionLimits extends BodyLimits {
  readonly connections: number;
}

/** Node's own limits are a backstop for requests that never reach a middleware. They send no API error. */
export function limitSockets(server: Server, { connections, receiveSeconds }: ConnectionLimits): void {
  server.maxConnections = 2 * connections;
  server.headersTimeout = Math.ceil(Math.min(receiveSeconds * 1000, MAX_HEADERS_MS));
  server.requestTimeout = Math.ceil(receiveSeconds * 1000) + 2 * MAX_HEADERS_MS;
}

/** A connection counts against the limit from its first request until it closes. */
export function limitConnections({ connections }: ConnectionLimits): Middleware {
  const admitted = new Set<Socket>();
  return (context, next) => {
    const { socket } = context;
    if (admitted.has(socket) || socket.destroyed) return next();
    if (admitted.size >= connections) {
      context.set("connection", "close");
      const problem = `The server has ${connections} connections, which is limits.connections.`;
      throw new RuntimeError({ code: "unavailable", problem, remedy: "Try again shortly.", retryAfterSeconds: 1 });
    }
    admitted.add(socket);
    socket.once("close", () => admitted.delete(socket));
    return next();
  };
}
