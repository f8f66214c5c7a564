import Router from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { FoundResponse } from "../../store/responses.ts";
import { requestBody } from "../http/bodies.ts";
import { hangUpSignal, sendStream, serveRun } from "../http/send.ts";
import { invalid, validate } from "../run/decode/fields.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { cancelInOtherProcess, storedEvents } from "./cross-process.ts";
import { itemPage, wantsEncrypted } from "./item-list.ts";
import { readResponseItems } from "./resolve.ts";
import { countResponse, RESPONSES_SYNTAX, startResponse } from "./responses.ts";
import type { ModelResponse } from "./wire.ts";

export interface RouteParts {
  readonly json: Middleware;
  /** Both throw while the model loads. `loaded` still works when the engine is down, for reading stored data. */
  loaded(context: Context): KeyScope;
  ready(context: Context): KeyScope;
}

const RETRIEVAL = z.object({
  stream: z.stringbool().default(false),
  starting_after: z.coerce.number().int().min(-1).default(-1),
});

const INTERRUPTED: ModelResponse["error"] = {
  code: "server_error",
  message: "The server stopped before this response was finished and stored.",
};

export const responseRoutes = ({ json, loaded, ready }: RouteParts): Router =>
  new Router({ prefix: "/v1/responses" })
    .post("/", json, (context) => serveRun(context, ready(context), startResponse))
    .post("/input_tokens", json, async (context) => {
      context.body = await countResponse(loaded(context), requestBody(context));
    })
    .get("/:id", async (context) => {
      const { stream, starting_after } = validate(RETRIEVAL, context.query);
      const id = context.params.id as string;
      if (stream) return replay(context, loaded(context), id, starting_after + 1);
      const { body } = await find(loaded(context), id);
      context.body = wantsEncrypted(context.query) ? await addEncryptedReasoning(loaded(context), body) : body;
    })
    .get("/:id/input_items", async (context) => {
      const { body } = await find(loaded(context), context.params.id as string);
      context.body = itemPage(
        loaded(context),
        (await readResponseItems(loaded(context), body.id)).input,
        context.query,
      );
    })
    .post("/:id/cancel", async (context) => {
      context.body = await stop(loaded(context), context.params.id as string);
    })
    .delete("/:id", async (context) => {
      const { id } = await stop(loaded(context), context.params.id as string);
      await loaded(context).responses.delete(id);
      context.body = { id, object: "response", deleted: true };
    });

async function find({ responses }: KeyScope, id: string): Promise<FoundResponse<ModelResponse>> {
  const found = await responses.find(id);
  if (found === undefined)
    throw notFound(`There is no response ${JSON.stringify(id)}: it was not stored, or is deleted or expired.`);
  return found.state === "interrupted"
    ? { ...found, body: { ...found.body, status: "failed", error: INTERRUPTED } }
    : found;
}

async function stop(scope: KeyScope, id: string): Promise<ModelResponse> {
  const { state } = await find(scope, id); // Another key's response is not found, and so not cancelled.
  if (state === "running") await (scope.services.live.get(id)?.cancel() ?? cancelInOtherProcess(scope, id));
  return (await find(scope, id)).body;
}

async function replay(context: Context, scope: KeyScope, id: string, first: number): Promise<void> {
  const hangUp = hangUpSignal(context);
  const live = scope.services.live.get(id);
  const { body } = await find(scope, id);
  if (!body.background) throw invalid("stream", "only a background response can be streamed again");
  const batches = live?.follow(first, hangUp) ?? storedEvents(scope, () => find(scope, id), first, hangUp);
  return sendStream(context, scope, batches, RESPONSES_SYNTAX, hangUp);
}

async function addEncryptedReasoning({ responses, seal }: KeyScope, response: ModelResponse): Promise<ModelResponse> {
  const stored = await responses.findItems(response.output.map(({ id }) => id));
  const output = response.output.map((item) => {
    const kept = stored.get(item.id);
    const text = kept?.type === "reasoning" ? kept.content[0]?.text : undefined;
    return text === undefined ? item : { encrypted_content: seal.encrypt(text), ...item };
  });
  return { ...response, output };
}
