import Router, { type RouterMiddleware } from "@koa/router";
import Koa, { type Context, type Middleware } from "koa";
import type { Logger } from "pino";
import { RuntimeError } from "../errors.ts";
import { adminRoutes } from "./admin/routes.ts";
import { startChat } from "./chat/chat.ts";
import { startCompletion } from "./completions/completions.ts";
import { tokenizerRoutes } from "./completions/tokenizer-routes.ts";
import { pageRoutes } from "./console/page-routes.ts";
import { usageRoutes } from "./console/usage-routes.ts";
import { containerRoutes } from "./containers/routes.ts";
import { fileRoutes } from "./files/routes.ts";
import { authenticate } from "./http/access.ts";
import { createBodyReader, jsonBody, requestBody, requestMemory } from "./http/bodies.ts";
import { allowOrigins } from "./http/cors.ts";
import { type Drain, shuttingDown } from "./http/drain.ts";
import { replyWithErrors } from "./http/error-replies.ts";
import { type ConnectionLimits, limitConnections } from "./http/intake.ts";
import { ownAccountRoutes } from "./http/own-account.ts";
import { paceRefusals } from "./http/refusal-pace.ts";
import { callerKey, requestLog, withRequestId } from "./http/request-log.ts";
import { holdMemory } from "./http/request-memory.ts";
import { ResponsesSocket } from "./http/responses-socket.ts";
import { hangUpSignal, serveRun } from "./http/send.ts";
import { StartTurns } from "./http/start-turns.ts";
import type { ApiRequest, Upgrades } from "./http/upgrades.ts";
import { countMessage, startMessage } from "./messages/messages.ts";
import { modelRoutes } from "./model-routes.ts";
import { ownStorageRoutes } from "./own-storage.ts";
import { ownUsageRoutes } from "./own-usage.ts";
import { conversationRoutes, responseRoutes } from "./responses/routes.ts";
import { readProject } from "./run/attribution.ts";
import { BodyMemory } from "./run/body-memory.ts";
import { checkEngine, listAllowedModels, needsRestart } from "./run/choose-model.ts";
import type { StartExchange } from "./run/exchange.ts";
import { checkKeyLimits } from "./run/key-limits.ts";
import type { KeyScope, Services } from "./run/scope.ts";
import { notFound } from "./run/wire-errors.ts";
import { runRoutes } from "./runs/routes.ts";

export interface AppOptions {
  readonly log: Logger;
  readonly bodyMb: number;
  /** The origins whose pages may call the API, with a key. */
  readonly cors?: readonly string[];
  /** Without these limits, only Node's own timeouts apply. */
  readonly intake?: ConnectionLimits;
  /** Undefined while the model loads. */
  services(): Services | undefined;
}

export function createApp(options: AppOptions, host: string, drain: Drain, upgrades: Upgrades): Koa {
  const loaded = (context: Context): KeyScope => {
    const services = options.services();
    if (services === undefined) throw new RuntimeError({ code: "unavailable", problem: "The model is still loading." });
    return {
      ...services.forKey(callerKey(context)?.name ?? null),
      allowedModels: callerKey(context)?.models,
      memory: requestMemory(context),
      project: readProject(context.get("openai-project")),
      log: requestLog(context),
      traceParent: services.tracer && {
        traceparent: context.get("traceparent"),
        tracestate: context.get("tracestate"),
      },
      audience: "client",
    };
  };
  const ready = (context: Context): KeyScope => {
    if (drain.state === "refusing") throw shuttingDown();
    const scope = loaded(context);
    const { models, meter } = scope.services;
    if (meter.fault !== undefined) throw meter.fault;
    // While any model works, the server does. A run checks its own.
    if (models.every(({ engine }) => engine.fault !== undefined)) checkEngine(models[0]);
    return scope;
  };
  const readBody = createBodyReader(options.intake);
  const json = readBody(jsonBody(options.bodyMb));
  const memory = new BodyMemory(options.intake?.bodiesMb ?? null);
  async function checkLimits(context: Context): Promise<void> {
    const scope = loaded(context);
    const models = listAllowedModels(scope).map(({ name }) => name);
    await checkKeyLimits(scope.services, callerKey(context), models);
  }
  /** A key that is over its limits is refused before its body is read. */
  const runJson: Middleware = async (context, next) => {
    await checkLimits(context);
    await json(context, next);
  };
  const run =
    <Frame>(start: StartExchange<Frame>): RouterMiddleware =>
    (context) =>
      serveRun(context, ready(context), start);

  const health = new Router({ prefix: "/health" })
    .get("/", (context) => {
      context.body = { status: "ok", model: ready(context).services.models[0].name };
    })
    .get("/live", (context) => {
      const lost = options.services()?.database.lost;
      if (lost !== undefined) throw lost;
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
  async function checkKey(context: Context): Promise<void> {
    context.state.key = await authenticate(context.req, loaded(context).services.keys, host);
  }
  const openSocket: Middleware = (context, next) => {
    if (!(context.req as ApiRequest).upgrade) return next();
    const { services, key, log } = ready(context);
    async function admit(): Promise<KeyScope> {
      await checkKey(context);
      await checkLimits(context);
      return ready(context);
    }
    const { keepAliveSeconds } = services.settings;
    const parts = {
      bodyMb: options.bodyMb,
      receiveSeconds: options.intake?.receiveSeconds,
      keepAliveSeconds,
      drain,
      log,
      admit,
      openMemory: () => memory.open(key),
    };
    context.respond = false;
    context.status = 101;
    return upgrades.accept(context.req, (socket) => new ResponsesSocket(socket, context.socket, parts));
  };
  const router = new Router()
    .get("/v1/responses", openSocket)
    .post("/v1/chat/completions", runJson, run(startChat))
    .post("/v1/completions", runJson, run(startCompletion))
    .post("/v1/messages", runJson, run(startMessage))
    .post("/v1/messages/count_tokens", runJson, async (context) => {
      context.body = await countMessage(loaded(context), requestBody(context), hangUpSignal(context));
    })
    .get("/v1/public-key", (context) => {
      context.body = loaded(context).services.signer.publicJwk;
    });

  const starts = new StartTurns();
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
    .use(allowOrigins(options.cors ?? []))
    .use(health.routes());
  // This comes after the health routes, so that a full server still answers probes.
  if (options.intake) app.use(limitConnections(options.intake));
  app
    .use(pageRoutes().routes())
    .use(async (context, next) => {
      starts.noteArrival(context.socket);
      await checkKey(context);
      const key = callerKey(context)?.name;
      await (key === undefined ? next() : starts.run(key, next));
    })
    .use(paceRefusals())
    .use(holdMemory(memory))
    .use(router.routes())
    .use(ownAccountRoutes(loaded).routes())
    .use(adminRoutes(loaded).routes())
    .use(ownStorageRoutes(loaded).routes())
    .use(usageRoutes(loaded).routes())
    .use(runRoutes(loaded).routes())
    .use(ownUsageRoutes(loaded).routes())
    .use(fileRoutes(loaded, readBody).routes())
    .use(tokenizerRoutes({ json: runJson, loaded }).routes())
    .use(containerRoutes({ json, loaded }, readBody).routes())
    .use(modelRoutes(ready).routes())
    .use(responseRoutes({ json, runJson, loaded, ready }).routes())
    .use(conversationRoutes({ json, runJson, loaded, ready }).routes())
    .use(({ method, path }) => {
      throw notFound(
        `There is no ${method} ${path}. The APIs are POST /v1/responses, /v1/chat/completions, /v1/completions and /v1/messages.`,
      );
    });
  return app;
}
