/** The routes of responses and of conversations, which share their items. */
import Router, { type RouterContext } from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { RuntimeError } from "../../errors.ts";
import type { ConversationMark, Metadata, NewConversation, StoredConversation } from "../../store/conversations.ts";
import { readPage, type Scan } from "../../store/history/scan.ts";
import type { FoundResponse, ResponseHeading, ResponseState } from "../../store/responses.ts";
import { requestBody } from "../http/bodies.ts";
import { PAGE, type Query, toWireList, withoutBrackets } from "../http/pages.ts";
import { hangUpSignal, sendStream, serveRun } from "../http/send.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { invalid, validate, validateBody } from "../run/decode/fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import { newId } from "../run/ids.ts";
import { checkStorageRoom } from "../run/key-limits.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { showInterruption } from "../runs/response-list.ts";
import { startCompaction } from "./compact.ts";
import { cancelInOtherProcess, storedEvents } from "./cross-process.ts";
import { RESPONSES_SYNTAX } from "./encoder.ts";
import { toWireItem } from "./input/listed-items.ts";
import { resolveItems } from "./input/resolve-items.ts";
import { type InputItem, ITEM, type StoredItem } from "./input.ts";
import { ENCRYPTED_CONTENT } from "./reasoning-view.ts";
import { METADATA } from "./request.ts";
import { checkConversationSize, findConversation, scanHistory } from "./resolve.ts";
import { countResponse, startResponse } from "./responses.ts";
import type { ModelResponse } from "./wire.ts";

interface RouteParts {
  readonly json: Middleware;
  /** For a body that leads to a model's work. It checks the key's limits first. */
  readonly runJson: Middleware;
  /** Both throw while the model loads. `loaded` still works when the engine is down, for reading stored data. */
  loaded(context: Context): KeyScope;
  ready(context: Context): KeyScope;
}

const RETRIEVAL = z.object({
  stream: z.stringbool().default(false),
  starting_after: z.coerce.number().int().min(-1).default(-1),
});

export const responseRoutes = ({ runJson, loaded, ready }: RouteParts): Router =>
  new Router({ prefix: "/v1/responses" })
    .post("/", runJson, (context) => serveRun(context, ready(context), startResponse))
    .post("/compact", runJson, (context) => serveRun(context, ready(context), startCompaction))
    .post("/input_tokens", runJson, async (context) => {
      context.body = await countResponse(loaded(context), requestBody(context), hangUpSignal(context));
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
      const { id, history } = await findHeading(scope, context.params.id as string);
      context.body = await readItemPage(scope, scanHistory(scope, history, id), context.query);
    })
    .post("/:id/cancel", async (context) => {
      const [scope, id] = [loaded(context), context.params.id as string];
      await stop(scope, id);
      context.body = (await find(scope, id)).body;
    })
    .delete("/:id", async (context) => {
      const id = context.params.id as string;
      await stop(loaded(context), id);
      await loaded(context).responses.delete(id);
      context.body = { id, object: "response", deleted: true };
    });

const noResponse = (id: string): RuntimeError =>
  notFound(`There is no response ${JSON.stringify(id)}: it was not stored, or is deleted or expired.`);

async function findHeading({ responses }: KeyScope, id: string): Promise<ResponseHeading> {
  const heading = await responses.findHeading(id);
  if (heading === undefined) throw noResponse(id);
  return heading;
}

async function find(scope: KeyScope, id: string): Promise<FoundResponse<ModelResponse>> {
  const found = await scope.responses.find(id, memoryBudget(scope));
  if (found === undefined) throw noResponse(id);
  return { ...found, body: showInterruption(found) };
}

async function stop(scope: KeyScope, id: string): Promise<void> {
  const { state } = await findHeading(scope, id); // Another key's response is not found, and so not cancelled.
  if (state === "running") await (scope.services.live.get(id)?.cancel() ?? cancelInOtherProcess(scope, id));
}

async function replay(context: Context, scope: KeyScope, id: string, first: number): Promise<void> {
  const hangUp = hangUpSignal(context);
  const live = scope.services.live.get(id);
  const { body } = await find(scope, id);
  if (!body.background) throw invalid("stream", "only a background response can be streamed again");
  const readState = async (): Promise<ResponseState> => (await findHeading(scope, id)).state;
  const batches = live?.follow(first, hangUp) ?? storedEvents(scope, body, readState, first, hangUp);
  return sendStream(context, scope, batches, RESPONSES_SYNTAX, hangUp);
}

async function addEncryptedReasoning(scope: KeyScope, response: ModelResponse): Promise<ModelResponse> {
  const stored = await scope.responses.findItems(
    response.output.map(({ id }) => id),
    memoryBudget(scope),
  );
  const output = response.output.map((item) => {
    const kept = stored.get(item.id);
    const text = kept?.type === "reasoning" ? kept.content[0]?.text : undefined;
    return text === undefined ? item : { encrypted_content: scope.seal.encrypt(text), ...item };
  });
  return { ...response, output };
}

/** All that OpenAI accepts fits: 16 pairs, of 64 and 512 characters. */
const MAX_METADATA_KB: number = 64;

const measureMetadata = (metadata: Metadata | null | undefined): number =>
  Buffer.byteLength(JSON.stringify(metadata ?? {}));

const BOUNDED_METADATA = METADATA.refine(
  (metadata) => measureMetadata(metadata) <= MAX_METADATA_KB * 1024,
  `expected at most ${MAX_METADATA_KB} KB of JSON; keep longer text in an item or a file`,
);
const CREATION = z.object({ items: z.array(ITEM).nullish(), metadata: BOUNDED_METADATA });
const UPDATE = z.object({ metadata: BOUNDED_METADATA });
const ADDITION = z.object({ items: z.array(ITEM) });

const toWireConversation = ({ id, createdMs, metadata }: NewConversation): object => ({
  id,
  object: "conversation",
  created_at: unixSeconds(new Date(createdMs)),
  metadata,
});

async function describeConversation(scope: KeyScope, conversation: StoredConversation): Promise<object> {
  const metadata = await scope.conversations.readMetadata(conversation, memoryBudget(scope));
  return toWireConversation({ ...conversation, metadata });
}

/** A key at its quota may still make its metadata smaller. */
async function replaceMetadata(scope: KeyScope, conversation: StoredConversation, metadata: Metadata): Promise<object> {
  if (measureMetadata(metadata) > conversation.metadataBytes) await checkStorageRoom(scope);
  await scope.conversations.setMetadata(conversation.id, metadata);
  return toWireConversation({ ...conversation, metadata });
}

export function conversationRoutes({ json, loaded }: RouteParts): Router {
  const named = (context: RouterContext): Promise<StoredConversation> =>
    findConversation(loaded(context), context.params.id as string);
  const noItem = ({ params }: RouterContext): RuntimeError =>
    notFound(`This conversation has no item ${JSON.stringify(params.itemId)}.`);
  // The official client sends no body for a conversation that starts empty.
  const optionalJson: Middleware = (context, next) =>
    context.request.length || context.get("transfer-encoding") ? json(context, next) : next();

  return new Router({ prefix: "/v1/conversations" })
    .post("/", optionalJson, async (context) => {
      const { items, metadata } = await validateBody(CREATION, requestBody(context) ?? {});
      const scope = loaded(context);
      const conversation = { id: newId("conv"), createdMs: scope.services.now().getTime(), metadata: metadata ?? {} };
      await scope.conversations.create(
        conversation,
        await admitItems(scope, { id: conversation.id, end: 0 }, items ?? []),
      );
      context.body = toWireConversation(conversation);
    })
    .get("/:id", async (context) => {
      context.body = await describeConversation(loaded(context), await named(context));
    })
    .post("/:id", json, async (context) => {
      const [scope, conversation] = [loaded(context), await named(context)];
      const { metadata } = await validateBody(UPDATE, requestBody(context));
      if (metadata === undefined) context.body = await describeConversation(scope, conversation);
      else context.body = await replaceMetadata(scope, conversation, metadata ?? {});
    })
    .delete("/:id", async (context) => {
      const { id } = await named(context);
      await loaded(context).conversations.delete(id);
      context.body = { id, object: "conversation.deleted", deleted: true };
    })
    .get("/:id/items", async (context) => {
      const scope = loaded(context);
      context.body = await readItemPage(scope, scope.conversations.scan(await named(context)), context.query);
    })
    .post("/:id/items", json, async (context) => {
      const [scope, conversation] = [loaded(context), await named(context)];
      const { items: given } = await validateBody(ADDITION, requestBody(context));
      const items = await admitItems(scope, conversation, given);
      await scope.conversations.append(conversation.id, items);
      context.body = toWireList(items, (item) => toWireItem(scope, item, wantsEncrypted(context.query)), false);
    })
    .get("/:id/items/:itemId", async (context) => {
      const [scope, { id }] = [loaded(context), await named(context)];
      const item = await scope.conversations.findItem(id, context.params.itemId as string, memoryBudget(scope));
      if (item === undefined) throw noItem(context);
      context.body = toWireItem(scope, item, wantsEncrypted(context.query));
    })
    .delete("/:id/items/:itemId", async (context) => {
      const conversation = await named(context);
      // Read first, so that a refusal for memory does not follow a deletion.
      const described = await describeConversation(loaded(context), conversation);
      const wasThere = await loaded(context).conversations.deleteItem(conversation.id, context.params.itemId as string);
      if (!wasThere) throw noItem(context);
      context.body = described;
    });
}

const wantsEncrypted = (query: Query): boolean => [withoutBrackets(query).include].flat().includes(ENCRYPTED_CONTENT);

async function admitItems(scope: KeyScope, mark: ConversationMark, given: readonly InputItem[]): Promise<StoredItem[]> {
  await checkStorageRoom(scope);
  const items = await resolveItems(scope, given, "items");
  await checkConversationSize(scope, mark, items);
  return items;
}

async function readItemPage(scope: KeyScope, scan: Scan, query: Query): Promise<object> {
  const asked = validate(PAGE, query);
  const page = await readPage<StoredItem>(scope.services.database, scan, asked, memoryBudget(scope));
  if (page === undefined) throw notFound(`There is no item ${JSON.stringify(asked.after)} in this list.`, "after");
  return toWireList(page.data, (item) => toWireItem(scope, item, wantsEncrypted(query)), page.hasMore);
}
