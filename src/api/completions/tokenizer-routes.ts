/** vLLM's routes to a model's tokenizer, for clients that send prompts as ids. Nothing here is billed. */
import Router from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { Piece } from "../../../harmony/tokens.ts";
import type { Model } from "../../model/model.ts";
import { decodeIds, type Tokenizer } from "../../model/tokenizer/tokenizer.ts";
import { requestBody } from "../http/bodies.ts";
import { hangUpSignal } from "../http/send.ts";
import { chooseModel } from "../run/choose-model.ts";
import { checkTokenId } from "../run/decode/common-fields.ts";
import { invalid, unsupported, validate, validateBody } from "../run/decode/fields.ts";
import type { KeyScope } from "../run/scope.ts";

/** Both are well over a context, since a harness tokenizes a whole document before it cuts that into windows. */
const MAX_CHARACTERS: number = 1_000_000;
const MAX_IDS: number = 262_144;

const MODEL_CHOICE = z.object({ model: z.string().nullish() });

const TOKENIZE_REQUEST = MODEL_CHOICE.extend({
  messages: unsupported("send a prompt, or count a conversation with POST /v1/responses/input_tokens"),
  prompt: z.string().max(MAX_CHARACTERS),
  return_token_strs: z.boolean().nullish(),
});

const DETOKENIZE_REQUEST = MODEL_CHOICE.extend({ tokens: z.array(z.int()).max(MAX_IDS) });

/** The start of a document, in gpt-oss's vocabulary and in Llama's. */
const START_MARKERS: readonly string[] = ["<|startoftext|>", "<|begin_of_text|>"];

interface RouteParts {
  readonly json: Middleware;
  loaded(context: Context): KeyScope;
}

function chooseTokenModel(scope: KeyScope, name: string | null | undefined): Model {
  const model = chooseModel(scope, name);
  if ("isChat" in model) throw invalid("model", "it runs at a chat provider, whose tokenizer is not known here");
  return model;
}

/** Unlike in a prompt, a control token's spelling gives its id: that is how a client learns the id. */
function splitMarkers(text: string, { markers }: Tokenizer): Piece[] {
  if (markers.size === 0) return [text];
  const spellings = [...markers.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(`(${spellings.map((it) => it.replace(/\W/g, "\\$&")).join("|")})`);
  return text.split(pattern).flatMap((part) => (part === "" ? [] : (markers.get(part) ?? part)));
}

export const tokenizerRoutes = ({ json, loaded }: RouteParts): Router =>
  new Router()
    .post("/tokenize", json, async (context) => {
      const request = await validateBody(TOKENIZE_REQUEST, requestBody(context));
      const scope = loaded(context);
      const { tokenizer, engine } = chooseTokenModel(scope, request.model);
      const options = { caller: { key: scope.key }, signal: hangUpSignal(context) };
      const tokens = await tokenizer.encode(splitMarkers(request.prompt, tokenizer), options);
      const token_strs = request.return_token_strs ? tokens.map((id) => decodeIds(tokenizer, [id])) : null;
      context.body = { count: tokens.length, max_model_len: engine.contextTokens, tokens, token_strs };
    })
    .post("/detokenize", json, async (context) => {
      const request = await validateBody(DETOKENIZE_REQUEST, requestBody(context));
      const model = chooseTokenModel(loaded(context), request.model);
      for (const id of request.tokens) checkTokenId(id, "tokens", model);
      context.body = { prompt: decodeIds(model.tokenizer, request.tokens) };
    })
    .get("/tokenizer_info", (context) => {
      const request = validate(MODEL_CHOICE, context.query);
      const { tokenizer, format, engine } = chooseTokenModel(loaded(context), request.model);
      context.body = {
        bos_token: START_MARKERS.find((marker) => tokenizer.markers.has(marker)) ?? null,
        eos_token: decodeIds(tokenizer, format.stopIds.slice(0, 1)),
        model_max_length: engine.contextTokens,
      };
    });
