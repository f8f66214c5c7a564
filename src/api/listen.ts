import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { errorMessage, RuntimeError } from "../errors.ts";
import { type AppOptions, createApp } from "./app.ts";
import { Drain, type DrainSettings } from "./http/drain.ts";
import { limitSockets } from "./http/intake.ts";
import { findOwnerSecret } from "./http/own-account.ts";
import { ApiRequest, Upgrades } from "./http/upgrades.ts";
import type { Server } from "./server.ts";

/** How long clients get to read their last events at shutdown. */
const CLOSE_GRACE_MS: number = 2000;
/** How often Node looks for headers that are overdue. */
const CHECK_MS: number = 1000;
const SWEEP_MS: number = 20;
/** Longer than the 60 s idle timeout of most load balancers, or they could reuse a connection as it closes. */
const IDLE_MS: number = 75_000;

export async function listen(
  host: string,
  port: number,
  options: AppOptions & { readonly drain: DrainSettings },
): Promise<Omit<Server, "reloadPrices">> {
  const drain = new Drain();
  const upgrades = new Upgrades(Math.ceil(options.bodyMb * 2 ** 20));
  const handle = createApp(options, host, drain, upgrades).callback();
  const server = createServer(
    { IncomingMessage: ApiRequest, keepAliveTimeout: IDLE_MS, connectionsCheckingInterval: CHECK_MS },
    handle,
  );
  upgrades.route(server, handle);
  if (options.intake) limitSockets(server, options.intake);
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  await once(server.listen(port, host), "listening").catch((error: NodeJS.ErrnoException) => {
    throw new RuntimeError(
      error.code === "EADDRINUSE"
        ? { code: "port_in_use", problem: `Port ${port} on ${host} is in use.`, remedy: "Choose another with --port." }
        : {
            code: "cannot_listen",
            problem: `Cannot listen: ${errorMessage(error)}.`,
            remedy: "Check --host and --port.",
          },
    );
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async ownerSecret(): Promise<string | undefined> {
      const services = options.services();
      return services && findOwnerSecret(services);
    },
    async drain(): Promise<void> {
      options.log.info(options.drain, "draining");
      // A background response has no connection.
      const isDone = await drain.run(options.drain, () => Boolean(options.services()?.live.size));
      if (!isDone) options.log.warn("runs are still in progress at the end of drain.seconds");
    },
    async close(): Promise<void> {
      const closed = new Promise((resolve) => server.close(resolve));
      await options.services()?.close();
      // A keep-alive connection becomes idle only after its last reply is sent.
      const sweep = setInterval(() => {
        server.closeIdleConnections();
        // Clients open connections ahead of their requests, and Node does not count those as idle.
        for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
        upgrades.close();
      }, SWEEP_MS);
      const deadline = setTimeout(() => {
        server.closeAllConnections();
        upgrades.terminate();
      }, CLOSE_GRACE_MS);
      await closed;
      clearTimeout(deadline);
      clearInterval(sweep);
    },
  };
}
