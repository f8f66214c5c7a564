/** Bounds on what clients hold of the server before a request of theirs is whole. */
import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { Middleware } from "koa";
import { RuntimeError } from "../../errors.ts";
import type { BodyLimits } from "./bodies.ts";

const MAX_HEADERS_MS: number = 60_000;

export interface IntakeLimits extends BodyLimits {
  readonly connections: number;
}

/** Node's own bounds, which end a connection without an API's error. They catch what never reaches a middleware. */
export function limitSockets(server: Server, { connections, receiveSeconds }: IntakeLimits): void {
  server.maxConnections = 2 * connections;
  server.headersTimeout = Math.ceil(Math.min(receiveSeconds * 1000, MAX_HEADERS_MS));
  server.requestTimeout = Math.ceil(receiveSeconds * 1000) + 2 * MAX_HEADERS_MS;
}

/** A connection takes its place with its first request, and keeps it until it closes. */
export function limitConnections({ connections }: IntakeLimits): Middleware {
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
