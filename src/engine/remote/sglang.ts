/** SGLang's `/generate`. */
import { z } from "zod";
import type { TokenScore } from "../engine.ts";
import { httpFailure } from "./failures.ts";
import { type Protocol, type RemoteRequest, type StreamUpdate, samplingFields } from "./protocol.ts";
import { COUNT, describeFromModels, fetchOptional, IDS, malformedReply, parseReply } from "./replies.ts";

/** SGLang refuses a prompt within this many tokens of the end of its context. */
const MARGIN_TOKENS: number = 6;

/** By default each event repeats all that came before, so only the end of such a list is checked. */
const LIST = z.custom<unknown[]>(Array.isArray, "expected a list");
const CHUNK = z.object({
  output_ids: LIST,
  meta_info: z.object({
    prompt_tokens: COUNT,
    completion_tokens: COUNT,
    cached_tokens: COUNT.nullish(),
    output_token_logprobs: LIST.nullish(),
    output_top_logprobs: LIST.nullish(),
    input_token_logprobs: LIST.nullish(),
    input_top_logprobs: LIST.nullish(),
  }),
});
const FINISH = z.object({
  meta_info: z.object({
    finish_reason: z
      .object({ type: z.string(), message: z.string().nullish(), status_code: z.int().nullish() })
      .nullish(),
  }),
});
/** JSON has no infinity, so an impossible token's score is null. */
const SCORED = z
  .tuple([z.number().nullable(), COUNT], z.unknown())
  .transform(([logprob, id]) => ({ id, logprob: logprob ?? -Infinity }));
const SERVER_INFO = z.object({ max_req_input_len: COUNT });

const readScores = (chosen: readonly unknown[], tops: readonly unknown[]): TokenScore[] =>
  chosen.map((it, at) => ({
    logprob: parseReply(SCORED, it).logprob,
    top: parseReply(z.array(SCORED), tops[at] ?? []),
  }));

function reader({ scoresPrompt }: RemoteRequest, url: string): (data: unknown) => StreamUpdate[] {
  let seen = 0;
  return (data) => {
    const finish = parseReply(FINISH, data).meta_info.finish_reason;
    if (finish?.type === "abort") throw httpFailure(url, finish.status_code ?? 503, finish.message ?? "Aborted");
    const { output_ids, meta_info: meta } = parseReply(CHUNK, data);
    // The server sends its live list, which may have grown since it took the counts. The next event repeats it.
    if (output_ids.length > meta.completion_tokens && !finish) return [];
    // With --incremental-streaming-output a list holds only new ids. In both modes, the new ids are at its end.
    const count = meta.completion_tokens - seen;
    if (count < 0 || count > output_ids.length)
      throw malformedReply("its output_ids do not match its completion_tokens");
    // Every event may repeat the prompt's scores. Its first token has none.
    const afterFirst = (list: unknown[] | null | undefined): unknown[] => list?.slice(1) ?? [];
    const promptScores =
      scoresPrompt && seen === 0
        ? readScores(afterFirst(meta.input_token_logprobs), afterFirst(meta.input_top_logprobs))
        : undefined;
    seen += count;
    const fresh = (list: unknown[] | null | undefined): unknown[] => (count === 0 ? [] : (list ?? []).slice(-count));
    const scores = readScores(fresh(meta.output_token_logprobs), fresh(meta.output_top_logprobs));
    const counts = { promptTokens: meta.prompt_tokens, cachedTokens: meta.cached_tokens ?? undefined };
    return [{ ids: parseReply(IDS, fresh(output_ids)), scores, promptScores, ...counts, isLast: Boolean(finish) }];
  };
}

export const sglang = (): Protocol => ({
  takesSalt: true,
  canScorePrompts: true,
  async describe(replica, model, text) {
    const { isAdapter, ...served } = await describeFromModels(replica, model, text);
    // Its cache may hold less than the model's context.
    const info = await fetchOptional(replica, { path: "/server_info" }, SERVER_INFO);
    return {
      ...served,
      // This route has no field for a model, only one for an adapter.
      model: isAdapter ? served.model : undefined,
      contextTokens: info?.max_req_input_len ?? (served.contextTokens && served.contextTokens - MARGIN_TOKENS),
    };
  },
  call: ({ model, prompt, maxTokens, stopIds, sampling, topLogprobs, scoresPrompt, grammar, salt }) => ({
    path: "/generate",
    body: {
      ...{ input_ids: prompt, stream: true, lora_path: model },
      sampling_params: {
        ...{ ...samplingFields(sampling), repetition_penalty: 1, sampling_seed: sampling.seed },
        // Here `ignore_eos` would turn off the stop ids too.
        ...{ max_new_tokens: maxTokens, stop_token_ids: stopIds, ignore_eos: stopIds.length === 0, no_stop_trim: true },
        ebnf: grammar,
      },
      ...(topLogprobs !== undefined && { return_logprob: true, top_logprobs_num: topLogprobs }),
      logprob_start_len: scoresPrompt ? 0 : undefined,
      // Older releases know only `extra_key`, and silently ignore `cache_salt`.
      ...{ cache_salt: salt, extra_key: salt },
    },
  }),
  reader,
});
