/** `/v1/storage`: what the caller has stored against its quota, and the way to delete all of it. */
import Router from "@koa/router";
import type { Context } from "koa";
import { eraseStoredData } from "../store/history/removal.ts";
import type { KeyScope } from "./run/scope.ts";

async function describeStorage({ key, storage }: KeyScope): Promise<object> {
  const { usedBytes, limitBytes } = await storage.read();
  const free_bytes = limitBytes === null ? null : Math.max(limitBytes - usedBytes, 0);
  return { object: "storage", key, used_bytes: usedBytes, limit_bytes: limitBytes, free_bytes };
}

export const ownStorageRoutes = (loaded: (context: Context) => KeyScope): Router =>
  new Router({ prefix: "/v1/storage" })
    .get("/", async (context) => {
      context.body = await describeStorage(loaded(context));
    })
    .delete("/", async (context) => {
      const scope = loaded(context);
      await eraseStoredData(scope.services.database, scope.key ?? "");
      context.body = await describeStorage(scope);
    });
