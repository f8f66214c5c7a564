/** llama.cpp's `/completion`. */
import { z } from "zod";
import { findReachable, type Need } from "../../reachable.ts";
import {
  type Protocol,
  type RemoteRequest,
  type RemoteVocabulary,
  type StreamUpdate,
  samplingFields,
} from "./protocol.ts";
import { COUNT, fetchOptional, IDS, parseReply, TOKENIZED } from "./replies.ts";
import { WithheldTokens } from "./withheld.ts";

/** Seeds have 32 bits, and this value asks for a random one. */
const RANDOM_SEED: number = 2 ** 32 - 1;

const SCORED = z.object({ id: COUNT, logprob: z.number() });
const CHUNK = z.object({
  content: z.string(),
  tokens: IDS,
  stop: z.boolean(),
  tokens_predicted: COUNT,
  tokens_evaluated: COUNT,
  prompt_progress: z.object({ cache: COUNT }).optional(),
  // Not `tokens_cached`, which is the size of the cache after the request.
  timings: z.object({ cache_n: z.int().optional() }).optional(),
  completion_probabilities: z.array(SCORED.extend({ top_logprobs: z.array(SCORED) })).optional(),
});
const PROPS = z.object({
  default_generation_settings: z.object({ n_ctx: z.int().positive() }),
  model_alias: z.string().nullish(),
  model_path: z.string().nullish(),
});

function reader({ topLogprobs }: RemoteRequest, withheld: WithheldTokens): (data: unknown) => Promise<StreamUpdate[]> {
  let seen = 0;
  return async (data) => {
    const chunk = parseReply(CHUNK, data);
    const { tokens_predicted: outputTokens, tokens_evaluated: promptTokens, prompt_progress: progress } = chunk;
    if (progress !== undefined) return [{ ids: [], promptTokens, cachedTokens: progress.cache }];
    const [next] = chunk.tokens;
    const missing = outputTokens - seen - chunk.tokens.length;
    seen = outputTokens;
    const { cache_n: cachedTokens = -1 } = chunk.timings ?? {};
    const report: StreamUpdate = {
      ...{ ids: chunk.tokens, promptTokens, outputTokens, isLast: chunk.stop },
      cachedTokens: cachedTokens < 0 ? undefined : cachedTokens,
      scores: chunk.completion_probabilities?.map((it) => ({
        logprob: it.logprob,
        top: it.top_logprobs.slice(0, topLogprobs),
      })),
    };
    if (missing <= 0) return [report];
    const ids = next === undefined ? withheld.unseen(missing) : await withheld.before(next, missing, chunk.content);
    return [{ ids, promptTokens, isGuess: next === undefined }, report];
  };
}

export function llamacpp(vocabulary: RemoteVocabulary): Protocol {
  const withheld = new WithheldTokens(vocabulary);
  return {
    takesSalt: false,
    canScorePrompts: false,
    async describe(replica, model, content) {
      const path = model === undefined ? "/props" : `/props?${new URLSearchParams({ model })}`;
      const props = await fetchOptional(replica, { path }, PROPS);
      const contextTokens = props?.default_generation_settings.n_ctx;
      const names = [model, props?.model_alias, props?.model_path];
      const body = { model, content, add_special: false, parse_special: true };
      return { model, names, contextTokens, ids: await fetchOptional(replica, { path: "/tokenize", body }, TOKENIZED) };
    },
    // Given such a grammar, llama.cpp would log an error and generate without it.
    obstacleTo: (grammar) =>
      isLeftRecursive(grammar) ? "llama.cpp takes no rule that can begin with itself" : undefined,
    call: ({ model, prompt, maxTokens, stopIds, sampling, topLogprobs, grammar }) => ({
      path: "/completion",
      body: {
        ...{ model, prompt, n_predict: maxTokens, stream: true, return_tokens: true, return_progress: true },
        // Only these samplers, in our order, whatever the server was started with.
        ...{ samplers: ["penalties", "top_k", "temperature", "top_p"], mirostat: 0, dynatemp_range: 0 },
        ...{ ...samplingFields(sampling), top_k: sampling.topK, repeat_penalty: 1 },
        seed: sampling.seed === undefined ? RANDOM_SEED : ((sampling.seed % RANDOM_SEED) + RANDOM_SEED) % RANDOM_SEED,
        // It takes no stop ids, and stops at the model's own. With `n_probs` at 0, it returns no logprobs at all.
        ...{ ignore_eos: stopIds.length === 0, n_probs: topLogprobs === undefined ? 0 : Math.max(1, topLogprobs) },
        ...{ grammar, cache_prompt: true },
        // The last event would repeat the prompt as text.
        response_fields: ["content", "tokens", "stop", "tokens_predicted", "tokens_evaluated", "timings"],
      },
    }),
    reader: (order) => reader(order, withheld),
  };
}

/** Whether a rule of this GBNF, as `Guide.portable` writes it, can begin with itself. */
export function isLeftRecursive(gbnf: string): boolean {
  const rules = gbnf.split("\n").map((line): [string, string[][]] => {
    // Literals and classes become ".", since only their position matters. None holds an unescaped bar or bracket.
    const [name = "", body = ""] = line.replace(/"[^"]*"|\[[^\]]*\]/g, (it) => (it === '""' ? "" : ".")).split(" ::= ");
    return [name, body.split("|").map((choice) => choice.match(/\S+/g) ?? [])];
  });
  const choices = rules.flatMap(([name, sequences]) => sequences.map((needs): Need => ({ name, needs })));
  const mayBeEmpty = findReachable(choices);
  const leadingRules = (sequence: string[]): string[] =>
    sequence.slice(0, sequence.findIndex((it) => !mayBeEmpty.has(it)) + 1 || undefined).filter((it) => it !== ".");
  const starts = rules.map(([name, sequences]): Need => ({ name, needs: sequences.flatMap(leadingRules) }));
  return findReachable(starts).size < rules.length;
}
