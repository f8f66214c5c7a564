import Router, { type RouterMiddleware } from "@koa/router";
import Koa, { type Context } from "koa";
import type { Logger } from "pino";
import { RuntimeError } from "../errors.ts";
import { adminRoutes } from "./admin/routes.ts";
import { startChat } from "./chat/chat.ts";
import { startCompletion } from "./completions/completions.ts";
import { fileRoutes } from "./files/routes.ts";
import { authenticate } from "./http/access.ts";
import { createBodyReader, jsonBody, requestBody } from "./http/bodies.ts";
import { type Drain, shuttingDown } from "./http/drain.ts";
import { replyWithErrors } from "./http/error-replies.ts";
import { type ConnectionLimits, limitConnections } from "./http/intake.ts";
import { callerKey, requestLog, withRequestId } from "./http/request-log.ts";
import { hangUpSignal, serveRun } from "./http/send.ts";
import { countMessage, startMessage } from "./messages/messages.ts";
import { modelRoutes } from "./model-routes.ts";
import { ownUsageRoutes } from "./own-usage.ts";
import { conversationRoutes, responseRoutes } from "./responses/routes.ts";
import { readProject } from "./run/attribution.ts";
import type { StartExchange } from "./run/exchange.ts";
import type { KeyScope, ServedModel, Services } from "./run/scope.ts";
import { notFound } from "./run/wire-errors.ts";

export interface AppOptions {
  readonly log: Logger;
  readonly bodyMb: number;
  /** Without these limits, only Node's own timeouts apply. */
  readonly intake?: ConnectionLimits;
  /** Undefined while the model loads. */
  services(): Services | undefined;
}

/** A remote engine can recover by itself. An in-process engine cannot. */
const needsRestart = ({ engine, card }: ServedModel): boolean =>
  engine.fault !== undefined && card.placement.device !== "remote";

export function createApp(options: AppOptions, host: string, drain: Drain): Koa {
  const loaded = (context: Context): KeyScope => {
    const services = options.services();
    if (services === undefined) throw new RuntimeError({ code: "unavailable", problem: "The model is still loading." });
    return {
      ...services.forKey(callerKey(context)?.name ?? null),
      project: readProject(context.get("openai-project")),
      log: requestLog(context),
      audience: "client",
    };
  };
  const ready = (context: Context): KeyScope => {
    if (drain.state === "refusing") throw shuttingDown();
    const scope = loaded(context);
    const { models, meter } = scope.services;
    if (meter.fault !== undefined) throw meter.fault;
    const [model] = models;
    if (model.engine.fault === undefined) return scope;
    throw new RuntimeError({
      code: "unavailable",
      problem: `The engine is down: ${model.engine.fault}`,
      remedy: needsRestart(model) ? "Restart the server." : undefined,
    });
  };
  const readBody = createBodyReader(options.intake);
  const json = readBody(jsonBody(options.bodyMb));
  const run =
    <Frame>(start: StartExchange<Frame>): RouterMiddleware =>
    (context) =>
      serveRun(context, ready(context), start);

  const health = new Router({ prefix: "/health" })
    .get("/", (context) => {
      context.body = { status: "ok", model: ready(context).services.models[0].name };
    })
    .get("/live", (context) => {
      if (drain.state === "serving" && options.services()?.models.some(needsRestart))
        throw new RuntimeError({ code: "unavailable", problem: "The engine is down.", remedy: "Restart the server." });
      context.body = { status: "ok" };
    })
    .get("/ready", (context) => {
      if (drain.state !== "serving") throw shuttingDown();
      const { models, database } = ready(context).services;
      // This route needs no key, so it does not say where the database is.
      if (database.fault !== undefined)
        throw new RuntimeError({ code: "unavailable", problem: "The database is out of reach." });
      context.body = { status: "ok", model: models[0].name };
    });
  const router = new Router()
    .post("/v1/chat/completions", json, run(startChat))
    .post("/v1/completions", json, run(startCompletion))
    .post("/v1/messages", json, run(startMessage))
    .post("/v1/messages/count_tokens", json, async (context) => {
      context.body = await countMessage(loaded(context), requestBody(context));
    })
    .get("/v1/public-key", (context) => {
      context.body = loaded(context).services.signer.publicJwk;
    });

  const app = new Koa();
  app.on("error", (error: Error, context: Context) =>
    requestLog(context).warn({ reason: error.message }, "connection failed"),
  );
  app
    .use(withRequestId(options.log))
    .use((context, next) => {
      // The client's next request then goes through the load balancer again.
      if (drain.state !== "serving") context.set("connection", "close");
      if (context.method === "POST") drain.waitFor(hangUpSignal(context));
      return next();
    })
    .use((context, next) => replyWithErrors(requestLog(context))(context, next))
    .use(health.routes());
  // This comes after the health routes, so that a full server still answers probes.
  if (options.intake) app.use(limitConnections(options.intake));
  app
    .use(async (context, next) => {
      context.state.key = await authenticate(context.req, loaded(context).services.keys, host);
      await next();
    })
    .use(router.routes())
    .use(adminRoutes(loaded).routes())
    .use(ownUsageRoutes(loaded).routes())
    .use(fileRoutes(loaded, readBody).routes())
    .use(modelRoutes(ready).routes())
    .use(responseRoutes({ json, loaded, ready }).routes())
    .use(conversationRoutes({ json, loaded, ready }).routes())
    .use(({ method, path }) => {
      throw notFound(
        `There is no ${method} ${path}. The APIs are POST /v1/responses, /v1/chat/completions, /v1/completions and /v1/messages.`,
      );
    });
  return app;
}
