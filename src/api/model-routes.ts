import Router from "@koa/router";
import type { Context } from "koa";
import type { KeyScope, ModelCard } from "./run/scope.ts";
import { notFound } from "./run/wire-errors.ts";

/** The card, with the fields that Anthropic's clients read beside OpenAI's. */
const toWireModel = (card: ModelCard): object => ({
  ...card,
  type: "model",
  display_name: card.id,
  created_at: new Date(card.created * 1000).toISOString(),
  max_input_tokens: card.context_window,
});

export const modelRoutes = (ready: (context: Context) => KeyScope): Router =>
  new Router()
    .get("/v1/models", (context) => {
      const [{ card }] = ready(context).services.models;
      context.body = {
        object: "list",
        data: [toWireModel(card)],
        has_more: false,
        first_id: card.id,
        last_id: card.id,
      };
    })
    .get("/v1/models/*id", (context) => {
      const [{ card }] = ready(context).services.models;
      if (context.params.id !== card.id) throw notFound(`The only model here is "${card.id}".`);
      context.body = toWireModel(card);
    });
