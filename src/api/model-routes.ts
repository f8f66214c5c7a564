import Router from "@koa/router";
import type { Context } from "koa";
import { toWireList } from "./http/pages.ts";
import { findModel, listAllowedModels } from "./run/choose-model.ts";
import type { KeyScope, ModelCard } from "./run/scope.ts";
import { mayUse } from "./run/tool-access.ts";
import { notFound } from "./run/wire-errors.ts";

const isOffered = (scope: KeyScope, name: string): boolean =>
  mayUse(scope, name) || scope.services.tools.get(name)?.needsFolder === false;

/** The card, with the fields that Anthropic's clients read beside OpenAI's. */
const toWireModel = (scope: KeyScope, card: ModelCard): object => ({
  ...card,
  builtin_tools: card.builtin_tools.filter((name) => isOffered(scope, name)),
  type: "model",
  display_name: card.id,
  created_at: new Date(card.created * 1000).toISOString(),
  max_input_tokens: card.context_window,
});

export const modelRoutes = (ready: (context: Context) => KeyScope): Router =>
  new Router()
    .get("/v1/models", (context) => {
      const scope = ready(context);
      const cards = listAllowedModels(scope).map(({ card }) => card);
      context.body = toWireList(cards, (card) => toWireModel(scope, card), false);
    })
    .get("/v1/models/*id", (context) => {
      const scope = ready(context);
      const allowed = listAllowedModels(scope);
      const model = findModel(scope.services.models, context.params.id as string);
      if (model === undefined || !allowed.includes(model))
        throw notFound(`The models here are ${allowed.map(({ name }) => `"${name}"`).join(", ") || "none"}.`);
      context.body = toWireModel(scope, model.card);
    });
