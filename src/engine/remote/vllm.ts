/** vLLM's `/v1/completions`, with ids for a prompt. */
import { z } from "zod";
import type { TokenScore } from "../engine.ts";
import { retryableError } from "./failures.ts";
import { type Protocol, type RemoteRequest, type StreamUpdate, samplingFields } from "./protocol.ts";
import { COUNT, describeFromModels, IDS, malformedReply, parseReply } from "./replies.ts";

const LOGPROBS = z.object({
  token_logprobs: z.array(z.number()),
  top_logprobs: z.array(z.record(z.string().regex(/^token_id:\d+$/), z.number())),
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

/** The alternatives include the sampled token even where it is not among the likeliest. */
const readScores = ({ token_logprobs, top_logprobs }: z.infer<typeof LOGPROBS>, count: number): TokenScore[] =>
  token_logprobs.map((logprob, at) => ({
    logprob,
    top: Object.entries(top_logprobs[at] ?? {})
      .map(([name, value]) => ({ id: Number(name.slice("token_id:".length)), logprob: value }))
      .sort((a, b) => b.logprob - a.logprob)
      .slice(0, count),
  }));

function parseChunk(data: unknown, { topLogprobs = 0 }: RemoteRequest): StreamUpdate {
  const { choices, usage } = parseReply(CHUNK, data);
  const [choice] = choices;
  if (choice !== undefined && !choice.token_ids) throw malformedReply("it has no token_ids");
  if (choice?.finish_reason === "abort") throw retryableError("The engine aborted the request.");
  return {
    ids: choice?.token_ids ?? [],
    scores: choice?.logprobs ? readScores(choice.logprobs, topLogprobs) : undefined,
    promptTokens: choice?.prompt_token_ids?.length ?? usage?.prompt_tokens,
    cachedTokens: usage?.prompt_tokens_details?.cached_tokens ?? undefined,
    outputTokens: usage?.completion_tokens,
    isLast: Boolean(choice?.finish_reason),
  };
}

/** A plain grammar is compiled against a vocabulary without the control tokens. A structural tag has them. */
const structured = (grammar: string): object => ({
  structural_tag: JSON.stringify({ type: "structural_tag", format: { type: "grammar", grammar } }),
});

export const vllm = (): Protocol => ({
  takesSalt: true,
  describe: describeFromModels,
  call: ({ model, prompt, maxTokens, stopIds, sampling, topLogprobs, grammar, salt }) => ({
    path: "/v1/completions",
    body: {
      ...{ model, prompt, max_tokens: maxTokens, stream: true, stream_options: { include_usage: true } },
      ...{ ...samplingFields(sampling), repetition_penalty: 1, seed: sampling.seed },
      // Only our stop ids end the round, as on the built-in engine. The model's other end tokens are ignored.
      ...{ stop_token_ids: stopIds, ignore_eos: true, add_special_tokens: false },
      ...{ return_token_ids: true, logprobs: topLogprobs, return_tokens_as_token_ids: true },
      structured_outputs: grammar && structured(grammar),
      cache_salt: salt,
    },
  }),
  reader: (order) => (data) => [parseChunk(data, order)],
});
