/** A server without keys serves every account on its machine, but shows what it stores only to its own. */
import { hash, timingSafeEqual } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import Router from "@koa/router";
import type { Context, Middleware } from "koa";
import { RuntimeError } from "../../errors.ts";
import { loadSecret } from "../../store/secrets.ts";
import type { KeyScope, Services } from "../run/scope.ts";
import { listSentSecrets } from "./access.ts";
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

async function isOwnAccount(socket: Socket): Promise<boolean> {
  const accounts = await listPeerAccounts(socket);
  return accounts.length > 0 && accounts.every((uid) => uid === ROOT || uid === process.geteuid?.());
}

/** Only Linux tells whose a connection is. Elsewhere the owner shows a secret, which is as private as the database. */
const needsOwnerSecret = (): boolean => process.platform !== "linux";

/** Undefined where no request needs it. */
export async function findOwnerSecret({ database, keys }: Services): Promise<string | undefined> {
  if (!needsOwnerSecret() || (await keys.exist())) return undefined;
  return (await loadSecret(database, "owner")).toString("hex");
}

async function hasOwnerSecret(context: Context, services: Services): Promise<boolean> {
  const secret = await findOwnerSecret(services);
  if (secret === undefined) return false;
  const digest = (text: string): Buffer => hash("sha256", text, "buffer");
  return listSentSecrets(context.req).some((sent) => timingSafeEqual(digest(sent), digest(secret)));
}

const notOwner = (): RuntimeError =>
  new RuntimeError({
    code: "forbidden",
    problem: "Without an API key, this server shows what it has stored only to the account that it runs as.",
    remedy: needsOwnerSecret()
      ? "Open the console's link that `runtime serve` printed, or send that link's secret as the API key."
      : "Make a key with `runtime keys create`.",
  });

/** Goes before the routes that it guards. */
export function ownAccountRoutes(loaded: (context: Context) => KeyScope): Router {
  const isOwner = (context: Context): Promise<boolean> =>
    needsOwnerSecret() ? hasOwnerSecret(context, loaded(context).services) : isOwnAccount(context.socket);
  const checkOwner: Middleware = async (context, next) => {
    if (callerKey(context) === undefined && !(await isOwner(context))) throw notOwner();
    return next();
  };
  return new Router()
    .get([...LISTING_PATHS], checkOwner)
    .post("/v1/usage/verify", checkOwner)
    .delete("/v1/storage", checkOwner);
}
