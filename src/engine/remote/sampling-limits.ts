/** Settings that our APIs allow, and that a remote engine would misread or die of. */
import { RuntimeError } from "../../errors.ts";
import type { Sampling } from "../engine.ts";

/** vLLM checks this in its worker, where an error ends the whole server. */
const VLLM_MAX_BIASES: number = 1024;
/** Engines hold these settings in 32 bits. A smaller temperature or `top_p` overflows or becomes 0, and is greedy anyway. */
const MIN_FRACTION: number = 1e-6;
/** More than any vocabulary. llama.cpp keeps only the low 32 bits of a larger `top_k`. */
const MAX_TOP_K: number = 2 ** 30;

/** For a server that is vLLM, or may have it behind it. */
export function checkVllmLimits({ logitBias }: Sampling): void {
  if (logitBias === undefined || logitBias.size <= VLLM_MAX_BIASES) return;
  const problem = `logit_bias has ${logitBias.size} entries, and this engine takes ${VLLM_MAX_BIASES} at most.`;
  throw new RuntimeError({ code: "invalid_value", param: "logit_bias", problem, remedy: "Send fewer." });
}

/** The same sampling, in values that every engine reads rightly. Two of them refuse a `top_p` of 0. */
export function normalizeSampling(sampling: Sampling): Sampling {
  const { temperature, topP, topK } = sampling;
  return {
    ...sampling,
    temperature: Math.min(temperature, topP) < MIN_FRACTION ? 0 : temperature,
    topP: topP < MIN_FRACTION ? 1 : topP,
    topK: topK > MAX_TOP_K ? 0 : topK,
  };
}
