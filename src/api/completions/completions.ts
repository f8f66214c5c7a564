import type { RunRequest } from "../../agent/request.ts";
import type { LoadedModel } from "../../model/round-source.ts";
import { spellToken } from "../../model/tokenizer/tokenizer.ts";
import { type ChoiceChunk, type ChoiceFormat, streamChoices } from "../run/choice-stream.ts";
import { checkTokenId, decodeSampling } from "../run/decode/common-fields.ts";
import { invalid, validateBody } from "../run/decode/fields.ts";
import type { Exchange } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { chooseModel, type KeyScope } from "../run/scope.ts";
import { CompletionEncoder, foldText, type TextChoice } from "./encoder.ts";
import { COMPLETION_REQUEST, type CompletionRequest } from "./request.ts";

/** The API's own default. */
const DEFAULT_MAX_TOKENS: number = 16;
const MAX_ANSWERS: number = 2048;

export async function startCompletion(
  scope: KeyScope,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<ChoiceChunk<TextChoice>>> {
  const request = await validateBody(COMPLETION_REQUEST, body);
  const model = chooseModel(scope.services, request.model);
  const run = decodeCompletion(model, request);
  const encoder = new CompletionEncoder((choice) => {
    const prompt = request.echo ? (request.prompt[Math.floor(choice / (request.n ?? 1))] ?? "") : "";
    return typeof prompt === "string"
      ? prompt
      : Buffer.concat(prompt.map((id) => spellToken(model.tokenizer, id))).toString();
  });
  const format: ChoiceFormat<TextChoice, TextChoice> = {
    objects: { chunk: "text_completion", whole: "text_completion" },
    encode: (event) => encoder.encode(event),
    fold: foldText,
  };
  const order = { id: newId("cmpl"), api: "completions", model, request: run, signals: [hangUp] } as const;
  return streamChoices(scope, order, request, format);
}

function decodeCompletion(model: LoadedModel, request: CompletionRequest): RunRequest {
  const { prompt: prompts, logprobs } = request;
  const choices = request.n ?? 1;
  if ((request.best_of ?? 1) > choices) throw invalid("best_of", "it is not supported above n");
  if (request.echo && typeof logprobs === "number")
    throw invalid("echo", "a prompt's own logprobs are not computed; leave out echo or logprobs");
  if (prompts.length * choices > MAX_ANSWERS) throw invalid("prompt", `prompts times n must not exceed ${MAX_ANSWERS}`);
  for (const prompt of prompts)
    if (typeof prompt !== "string") for (const id of prompt) checkTokenId(id, "prompt", model);
  return {
    source: { kind: "raw", prompts, spellsControls: request.skip_special_tokens === false },
    choices,
    sampling: decodeSampling(request, model),
    stopSequences: request.stop ?? [],
    topLogprobs: logprobs ?? undefined,
    maxOutputTokens: request.max_tokens ?? DEFAULT_MAX_TOKENS,
  };
}
