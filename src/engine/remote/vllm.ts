/** vLLM's `/v1/completions`, with ids for a prompt. */
import { z } from "zod";
import type { TokenScore } from "../engine.ts";
import { retryableError } from "./failures.ts";
import { type Protocol, type RemoteRequest, type StreamUpdate, samplingFields } from "./protocol.ts";
import { COUNT, describeFromModels, IDS, malformedReply, parseReply } from "./replies.ts";
import { checkVllmLimits } from "./sampling-limits.ts";

const TOKEN = z.string().regex(/^token_id:\d+$/);
/** An echoed prompt's first token has null for its scores. */
const LOGPROBS = z.object({
  tokens: z.array(TOKEN).default([]),
  token_logprobs: z.array(z.number().nullable()),
  top_logprobs: z.array(z.record(TOKEN, z.number()).nullable()),
});
const CHUNK = z.object({
  choices: z.array(
    z.object({
      token_ids: IDS.nullish(),
      // Only its length is read, and checking each id of a long prompt would delay the first token.
      prompt_token_ids: z.custom<unknown[]>(Array.isArray).nullish(),
      logprobs: LOGPROBS.nullish(),
      finish_reason: z.string().nullish(),
    }),
  ),
  usage: z
    .object({
      prompt_tokens: COUNT,
      completion_tokens: COUNT,
      prompt_tokens_details: z.object({ cached_tokens: COUNT.nullish() }).nullish(),
    })
    .nullish(),
});

const parseTokenName = (name: string): number => Number(name.slice("token_id:".length));

/** The alternatives include the sampled token even where it is not among the likeliest. */
const readScores = ({ token_logprobs, top_logprobs }: z.infer<typeof LOGPROBS>, count: number): TokenScore[] =>
  token_logprobs.flatMap((logprob, at) => {
    const top = Object.entries(top_logprobs[at] ?? {})
      .map(([name, value]) => ({ id: parseTokenName(name), logprob: value }))
      .sort((a, b) => b.logprob - a.logprob)
      .slice(0, count);
    return logprob === null ? [] : { logprob, top };
  });

function reader({
  prompt,
  maxTokens,
  topLogprobs = 0,
  scoresPrompt,
}: RemoteRequest): (data: unknown) => StreamUpdate[] {
  /** The first event of an echo begins with the prompt. */
  let echoedTokens = scoresPrompt ? prompt.length : 0;
  return (data) => {
    const { choices, usage } = parseReply(CHUNK, data);
    const [choice] = choices;
    const ids = scoresPrompt ? choice?.logprobs?.tokens.map(parseTokenName) : choice?.token_ids;
    if (choice !== undefined && !ids) throw malformedReply("it has no token_ids");
    if (choice?.finish_reason === "abort") throw retryableError("The engine aborted the request.");
    const scores = choice?.logprobs ? readScores(choice.logprobs, topLogprobs) : undefined;
    const update: StreamUpdate = {
      ids: ids?.slice(echoedTokens) ?? [],
      promptScores: scores?.splice(0, echoedTokens - 1),
      scores,
      promptTokens: choice?.prompt_token_ids?.length ?? usage?.prompt_tokens,
      cachedTokens: usage?.prompt_tokens_details?.cached_tokens ?? undefined,
      // To score a prompt alone, it samples a token that it does not send.
      outputTokens: maxTokens === 0 ? undefined : usage?.completion_tokens,
      isLast: Boolean(choice?.finish_reason),
    };
    echoedTokens = 0;
    return [update];
  };
}

/** A plain grammar is compiled against a vocabulary without the control tokens. A structural tag has them. */
const structured = (grammar: string): object => ({
  structural_tag: JSON.stringify({ type: "structural_tag", format: { type: "grammar", grammar } }),
});

export const vllm = (): Protocol => ({
  takesSalt: true,
  canScorePrompts: true,
  checkLimits: checkVllmLimits,
  describe: describeFromModels,
  call: ({ model, prompt, maxTokens, stopIds, sampling, topLogprobs, scoresPrompt, grammar, salt }) => ({
    path: "/v1/completions",
    body: {
      ...{ model, prompt, max_tokens: maxTokens, stream: true, stream_options: { include_usage: true } },
      ...{ ...samplingFields(sampling), repetition_penalty: 1, seed: sampling.seed },
      // Only our stop ids end the round, as on the built-in engine. The model's other end tokens are ignored.
      ...{ stop_token_ids: stopIds, ignore_eos: true, add_special_tokens: false },
      ...{ logprobs: topLogprobs, return_tokens_as_token_ids: true },
      // With `return_token_ids`, the echo would be empty.
      ...{ echo: scoresPrompt, return_token_ids: !scoresPrompt },
      structured_outputs: grammar && structured(grammar),
      cache_salt: salt,
    },
  }),
  reader,
});
