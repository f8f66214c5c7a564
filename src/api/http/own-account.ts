/** A server without keys serves every account on its machine, but shows what it stores only to its own. */
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import Router from "@koa/router";
import type { Middleware } from "koa";
import { RuntimeError } from "../../errors.ts";
import { callerKey } from "./request-log.ts";

/** These list stored text or the ids that lead to it. Other routes to it need an id that cannot be guessed. */
const LISTING_PATHS: readonly string[] = [
  "/v1/responses",
  "/v1/runs",
  "/v1/files",
  "/v1/containers",
  "/v1/usage/report",
  "/v1/usage/statement",
];
const ROOT: number = 0;

const toHexPort = (port: number = 0): string => `:${port.toString(16).toUpperCase().padStart(4, "0")}`;

/** The owners of the sockets that may be the other end of this connection, from the kernel's tables; see proc(5). */
async function listPeerAccounts({ localPort, remotePort }: Socket): Promise<number[]> {
  const tables = ["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "utf8").catch(() => ""));
  const rows = (await Promise.all(tables)).join("").split("\n");
  return rows.flatMap((row) => {
    const [, local, remote, , , , , uid, , inode] = row.trim().split(/\s+/);
    const isPeer = local?.endsWith(toHexPort(remotePort)) && remote?.endsWith(toHexPort(localPort));
    // A socket that has been closed has no inode, and is shown as root's.
    return isPeer && inode !== "0" ? [Number(uid)] : [];
  });
}

/** Only Linux tells whose a connection is. */
const checkAccount: Middleware = async (context, next) => {
  if (callerKey(context) !== undefined || process.platform !== "linux") return next();
  const accounts = await listPeerAccounts(context.socket);
  if (accounts.length > 0 && accounts.every((uid) => uid === ROOT || uid === process.geteuid?.())) return next();
  throw new RuntimeError({
    code: "forbidden",
    problem: "Without an API key, this server shows what it has stored only to the account that it runs as.",
    remedy: "Make a key with `runtime keys create`.",
  });
};

/** Goes before the routes that it guards. */
export const ownAccountRoutes = (): Router =>
  new Router()
    .get([...LISTING_PATHS], checkAccount)
    .post("/v1/usage/verify", checkAccount)
    .delete("/v1/storage", checkAccount);
