/** Bounds on what clients hold of the server before a request of theirs is whole. */
import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { Middleware } from "koa";
import { RuntimeError } from "../errors.ts";

const MAX_HEADERS_MS: number = 60_000;

export interface IntakeLimits {
  readonly connections: number;
  /** For a request's body to arrive. */
  readonly receiveSeconds: number;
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

export const limitReceiving =
  ({ receiveSeconds }: IntakeLimits): Middleware =>
  (context, next) => {
    if (context.method !== "POST") return next();
    let timer: NodeJS.Timeout;
    const lateness = new Promise((_, reject) => {
      timer = setTimeout(() => {
        if (context.req.complete) return;
        // The rest may still come, and must not start a run that nobody is told of.
        context.req.pause();
        context.set("connection", "close");
        const problem = `The body did not arrive within ${receiveSeconds} seconds.`;
        const remedy = "Send it faster, or raise limits.receiveSeconds.";
        reject(new RuntimeError({ code: "request_timeout", problem, remedy }));
      }, receiveSeconds * 1000);
    });
    return Promise.race([next(), lateness]).finally(() => clearTimeout(timer));
  };
