import { z } from "zod";
import type { RunRequest } from "../../agent/request.ts";
import type { LoadedModel } from "../../model/round-source.ts";
import { decodeIds } from "../../model/tokenizer/tokenizer.ts";
import { CHOICE_REQUEST, type ChoiceChunk, type ChoiceFormat, streamChoices } from "../run/choice-stream.ts";
import { chooseModel } from "../run/choose-model.ts";
import { checkTokenId, decodeSampling } from "../run/decode/common-fields.ts";
import { invalid, tokenIds, unsupported, validateBody } from "../run/decode/fields.ts";
import { UNSUPPORTED_SAMPLING } from "../run/decode/other-servers.ts";
import type { StartExchange } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { completionEncoder, foldText, type TextChoice } from "./encoder.ts";
import { checkScorable, createScoreEncoder } from "./scored-echo.ts";

// The request body of `POST /v1/completions`.
const COMPLETION_REQUEST = CHOICE_REQUEST.extend({
  ...UNSUPPORTED_SAMPLING.shape,
  prompt: z
    .union(
      [z.string(), tokenIds, z.array(z.union([z.string(), tokenIds]))],
      "expected text, token ids, or a list of either",
    )
    .refine((prompt) => typeof prompt === "string" || prompt.length > 0, "the list is empty")
    .transform(
      (prompt) =>
        (typeof prompt === "string" || typeof prompt[0] === "number" ? [prompt] : prompt) as (string | number[])[],
    ),
  max_tokens: z.int().min(0).nullish(),
  echo: z.boolean().nullish(),
  logprobs: z.int().min(0).max(20).nullish(),
  best_of: z.int().min(1).nullish(),
  skip_special_tokens: z.boolean().nullish(),
  thinking_token_budget: unsupported("a bare prompt has no answer to open, so use Chat Completions", -1),
  suffix: unsupported("the model cannot fill in a middle", ""),
});

type CompletionRequest = z.output<typeof COMPLETION_REQUEST>;

/** The API's own default. */
const DEFAULT_MAX_TOKENS: number = 16;
const MAX_ANSWERS: number = 2048;

export const startCompletion: StartExchange<ChoiceChunk<TextChoice>> = async (scope, body, hangUp) => {
  const request = await validateBody(COMPLETION_REQUEST, body);
  const model = chooseModel(scope, request.model);
  const run = decodeCompletion(model, request);
  const echo = (choice: number): string => {
    const prompt = request.echo ? (request.prompt[Math.floor(choice / (request.n ?? 1))] ?? "") : "";
    return typeof prompt === "string" ? prompt : decodeIds(model.tokenizer, prompt);
  };
  const format: ChoiceFormat<TextChoice, TextChoice> = {
    objects: { chunk: "text_completion", whole: "text_completion" },
    newEncoder: (index) =>
      completionEncoder(index, echo(index), createScoreEncoder(model.tokenizer, request.skip_special_tokens === false)),
    fold: foldText,
  };
  const order = { id: newId("cmpl"), api: "completions", model, request: run, signals: [hangUp] } as const;
  return streamChoices(scope, order, request, format);
};

function decodeCompletion(model: LoadedModel, request: CompletionRequest): RunRequest {
  const { prompt: prompts, logprobs } = request;
  const choices = request.n ?? 1;
  if ((request.best_of ?? 1) > choices) throw invalid("best_of", "it is not supported above n");
  const scoresPrompt = request.echo === true && typeof logprobs === "number";
  if (scoresPrompt) checkScorable(model, prompts, { alternatives: logprobs, choices });
  else if (request.max_tokens === 0) throw invalid("max_tokens", "it may be 0 only with echo and logprobs");
  if (prompts.length * choices > MAX_ANSWERS) throw invalid("prompt", `prompts times n must not exceed ${MAX_ANSWERS}`);
  for (const prompt of prompts)
    if (typeof prompt !== "string") for (const id of prompt) checkTokenId(id, "prompt", model);
  return {
    source: { kind: "raw", prompts, spellsControls: request.skip_special_tokens === false },
    choices,
    sampling: decodeSampling(request, model),
    stopSequences: request.stop ?? [],
    topLogprobs: logprobs ?? undefined,
    scoresPrompt,
    maxOutputTokens: request.max_tokens ?? DEFAULT_MAX_TOKENS,
  };
}
