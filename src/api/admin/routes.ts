import Router from "@koa/router";
import type { Context } from "koa";
import { RuntimeError } from "../../errors.ts";
import { callerKey } from "../http/request-log.ts";
import type { KeyScope, Services } from "../run/scope.ts";
import { costsPage } from "./costs.ts";
import { usagePage } from "./usage.ts";

/** These routes show every key's usage. On a server without keys they need no authentication. */
export function adminRoutes(loaded: (context: Context) => KeyScope): Router {
  const forAdmin = (context: Context): Services => {
    if (callerKey(context)?.admin !== false) return loaded(context).services;
    const remedy = "Make one with `runtime keys create --admin`.";
    throw new RuntimeError({ code: "forbidden", problem: `${context.path} needs an admin key.`, remedy });
  };
  return new Router()
    .get("/metrics", async (context) => {
      const { registry } = forAdmin(context).metrics;
      context.body = await registry.metrics();
      context.set("content-type", registry.contentType);
    })
    .get("/v1/organization/usage/completions", async (context) => {
      context.body = await usagePage(forAdmin(context), context.query);
    })
    .get("/v1/organization/costs", async (context) => {
      context.body = await costsPage(forAdmin(context), context.query);
    });
}
