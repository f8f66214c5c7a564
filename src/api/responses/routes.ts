/** The routes of responses and of conversations, which share their items. */
import Router, { type RouterContext } from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { StoredConversation } from "../../store/conversations.ts";
import type { FoundResponse } from "../../store/responses.ts";
import { requestBody } from "../http/bodies.ts";
import { paginate, type Query, toWireList, withoutBrackets } from "../http/pages.ts";
import { hangUpSignal, sendStream, serveRun } from "../http/send.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { invalid, validate, validateBody } from "../run/decode/fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { startCompaction } from "./compact.ts";
import { cancelInOtherProcess, storedEvents } from "./cross-process.ts";
import { RESPONSES_SYNTAX } from "./encoder.ts";
import { contentText, ITEM, type StoredItem } from "./input.ts";
import { outputText } from "./items.ts";
import { chooseView, ENCRYPTED_CONTENT, toWireReasoning } from "./reasoning-view.ts";
import { METADATA } from "./request.ts";
import { findConversation, readResponseItems, resolveItems } from "./resolve.ts";
import { countResponse, startResponse } from "./responses.ts";
import type { ItemStatus, ModelResponse } from "./wire.ts";

interface RouteParts {
  readonly json: Middleware;
  /** For the body of a run. */
  readonly runJson: Middleware;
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

export const responseRoutes = ({ json, runJson, loaded, ready }: RouteParts): Router =>
  new Router({ prefix: "/v1/responses" })
    .post("/", runJson, (context) => serveRun(context, ready(context), startResponse))
    .post("/compact", runJson, (context) => serveRun(context, ready(context), startCompaction))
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
      const scope = loaded(context);
      const { body } = await find(scope, context.params.id as string);
      context.body = itemPage(scope, (await readResponseItems(scope, body.id)).input, context.query);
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

const CREATION = z.object({ items: z.array(ITEM).nullish(), metadata: METADATA });
const UPDATE = z.object({ metadata: METADATA });
const ADDITION = z.object({ items: z.array(ITEM) });

const toWireConversation = ({ id, createdMs, metadata }: StoredConversation): object => ({
  id,
  object: "conversation",
  created_at: unixSeconds(new Date(createdMs)),
  metadata,
});

export function conversationRoutes({ json, loaded }: RouteParts): Router {
  const named = (context: RouterContext): Promise<StoredConversation> =>
    findConversation(loaded(context), context.params.id as string);
  const readItems = async (context: RouterContext): Promise<StoredItem[]> =>
    (await loaded(context).conversations.items((await named(context)).id)).items;
  const findItem = async (context: RouterContext): Promise<StoredItem> => {
    const item = (await readItems(context)).find(({ id }) => id === context.params.itemId);
    if (item === undefined) throw notFound(`This conversation has no item ${JSON.stringify(context.params.itemId)}.`);
    return item;
  };
  // The official client sends no body for a conversation that starts empty.
  const optionalJson: Middleware = (context, next) =>
    context.request.length || context.get("transfer-encoding") ? json(context, next) : next();

  return new Router({ prefix: "/v1/conversations" })
    .post("/", optionalJson, async (context) => {
      const { items, metadata } = await validateBody(CREATION, requestBody(context) ?? {});
      const scope = loaded(context);
      const conversation = { id: newId("conv"), createdMs: scope.services.now().getTime(), metadata: metadata ?? {} };
      await scope.conversations.create(conversation, await resolveItems(scope, items ?? [], "items"));
      context.body = toWireConversation(conversation);
    })
    .get("/:id", async (context) => {
      context.body = toWireConversation(await named(context));
    })
    .post("/:id", json, async (context) => {
      const conversation = await named(context);
      const { metadata = conversation.metadata } = await validateBody(UPDATE, requestBody(context));
      await loaded(context).conversations.setMetadata(conversation.id, metadata ?? {});
      context.body = toWireConversation({ ...conversation, metadata: metadata ?? {} });
    })
    .delete("/:id", async (context) => {
      const { id } = await named(context);
      await loaded(context).conversations.delete(id);
      context.body = { id, object: "conversation.deleted", deleted: true };
    })
    .get("/:id/items", async (context) => {
      context.body = itemPage(loaded(context), await readItems(context), context.query);
    })
    .post("/:id/items", json, async (context) => {
      const { id } = await named(context);
      const { items: given } = await validateBody(ADDITION, requestBody(context));
      const items = await resolveItems(loaded(context), given, "items");
      await loaded(context).conversations.append(id, items);
      context.body = toWireList(items, (item) => toWireItem(loaded(context), item, context.query), false);
    })
    .get("/:id/items/:itemId", async (context) => {
      context.body = toWireItem(loaded(context), await findItem(context), context.query);
    })
    .delete("/:id/items/:itemId", async (context) => {
      const [conversation, item] = await Promise.all([named(context), findItem(context)]);
      await loaded(context).conversations.deleteItem(conversation.id, item.id);
      context.body = toWireConversation(conversation);
    });
}

const wantsEncrypted = (query: Query): boolean => [withoutBrackets(query).include].flat().includes(ENCRYPTED_CONTENT);

/** Formats a stored item for the routes that list them. */
function toWireItem(scope: KeyScope, item: StoredItem, query: Query): object {
  const view = chooseView(scope, false, wantsEncrypted(query));
  if (item.type === "reasoning") return toWireReasoning({ ...item, status: item.status as ItemStatus }, view);
  if (item.type !== "message") return item;
  const shown = (text: string): object => (item.role === "assistant" ? outputText(text) : { type: "input_text", text });
  if (typeof item.content === "string") return { ...item, content: [shown(item.content)] };
  const content = item.content.map((part) =>
    part.type === "input_file" || "annotations" in part ? part : shown(contentText([part])),
  );
  return { ...item, content };
}

const itemPage = (scope: KeyScope, oldestFirst: readonly StoredItem[], query: Query): object =>
  paginate(oldestFirst, query, (item) => toWireItem(scope, item, query));
