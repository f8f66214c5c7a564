import Router from "@koa/router";
import Koa from "koa";
import type { Logger } from "pino";
import { RuntimeError } from "../errors.ts";
import type { Backend } from "./backend.ts";
import { replyWithErrors } from "./http-errors.ts";
import { jsonBody } from "./json-body.ts";
import { postResponse } from "./responses/route.ts";

export interface AppOptions {
  readonly log: Logger;
  readonly bodyMb: number;
  /** Undefined while the model loads. */
  backend(): Backend | undefined;
}

const notFound = (problem: string): RuntimeError => new RuntimeError({ code: "not_found", problem });

export function createApp(options: AppOptions): Koa {
  const ready = (): Backend => {
    const backend = options.backend();
    if (backend === undefined) throw new RuntimeError({ code: "unavailable", problem: "The model is still loading." });
    const { fault } = backend.agent.parts.model.engine;
    if (fault !== undefined)
      throw new RuntimeError({
        code: "unavailable",
        problem: `The engine is down: ${fault}`,
        remedy: "Restart the server.",
      });
    return backend;
  };

  const router = new Router()
    .get("/health", (context) => {
      context.body = { status: "ok", model: ready().card.id };
    })
    .get("/v1/models", (context) => {
      context.body = { object: "list", data: [ready().card] };
    })
    .get("/v1/models/*id", (context) => {
      if (context.params.id !== ready().card.id) throw notFound(`The only model here is "${ready().card.id}".`);
      context.body = ready().card;
    })
    .post("/v1/responses", jsonBody(options.bodyMb), (context) => postResponse(context, ready()));

  const app = new Koa();
  app.on("error", (error: Error) => options.log.warn({ reason: error.message }, "connection failed"));
  app
    .use(replyWithErrors(options.log))
    .use(router.routes())
    .use(({ method, path }) => {
      throw notFound(
        `There is no ${method} ${path}. The routes are POST /v1/responses, GET /v1/models and GET /health.`,
      );
    });
  return app;
}
