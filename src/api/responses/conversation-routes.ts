import Router, { type RouterContext } from "@koa/router";
import type { Middleware } from "koa";
import { z } from "zod";
import type { StoredConversation } from "../../store/conversations.ts";
import { requestBody } from "../http/bodies.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { validateBody } from "../run/decode/fields.ts";
import { newId } from "../run/ids.ts";
import { notFound } from "../run/wire-errors.ts";
import { ITEM, type StoredItem } from "./input.ts";
import { itemList, itemPage, toWireItem } from "./item-list.ts";
import { METADATA } from "./request.ts";
import { findConversation, resolveItems } from "./resolve.ts";
import type { RouteParts } from "./routes.ts";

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
      const conversation = {
        id: newId("conv"),
        createdMs: loaded(context).services.now().getTime(),
        metadata: metadata ?? {},
      };
      await loaded(context).conversations.create(
        conversation,
        await resolveItems(loaded(context), items ?? [], "items"),
      );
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
      context.body = itemList(loaded(context), items, context.query);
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
