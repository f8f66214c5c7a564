/** Fields that gpt-oss's other servers and gateways add to a request: vLLM, SGLang, llama.cpp, Ollama, OpenRouter, Groq. */
import { z } from "zod";
import type { ReasoningEffort } from "../../../../harmony/message.ts";
import { decodeEffort, effort, thinkingTokenBudget } from "./common-fields.ts";
import { unsupported } from "./fields.ts";

const SAMPLERS: string = "sampling takes temperature, top_k, top_p, presence_penalty, frequency_penalty and logit_bias";
const ENDING: string = "a reply ends where the model ends it, at a stop sequence, or at its token limit";

/** Each is accepted only with a value that changes nothing. */
export const UNSUPPORTED_SAMPLING = z.object({
  min_p: unsupported(SAMPLERS, 0),
  top_a: unsupported(SAMPLERS, 0),
  typical_p: unsupported(SAMPLERS, 1),
  repetition_penalty: unsupported(SAMPLERS, 1),
  repeat_penalty: unsupported(SAMPLERS, 1),
  length_penalty: unsupported(SAMPLERS, 1),
  dry_multiplier: unsupported(SAMPLERS, 0),
  xtc_probability: unsupported(SAMPLERS, 0),
  dynatemp_range: unsupported(SAMPLERS, 0),
  mirostat: unsupported(SAMPLERS, 0),
  use_beam_search: unsupported(SAMPLERS, false),
  watermarking: unsupported(SAMPLERS, false),
  logits_processors: unsupported(SAMPLERS, []),
  custom_logit_processor: unsupported(SAMPLERS),
  vllm_xargs: unsupported(SAMPLERS, {}),
  allowed_token_ids: unsupported("use logit_bias"),
  bad_words: unsupported("use logit_bias", []),
  min_tokens: unsupported(ENDING, 0),
  ignore_eos: unsupported(ENDING, false),
  stop_token_ids: unsupported(ENDING, []),
  stop_regex: unsupported(ENDING, []),
  repetition_detection: unsupported(ENDING),
  include_stop_str_in_output: unsupported("a stop sequence is never part of the reply", false),
  no_stop_trim: unsupported("a stop sequence is never part of the reply", false),
  truncate_prompt_tokens: unsupported("shorten the prompt, or use truncation in /v1/responses"),
  lora_path: unsupported("the server loads no adapters"),
  cache_salt: unsupported("the prompt cache is private to an API key; use a key for each party"),
});

/** `default` is Groq's and LiteLLM's word for no choice, and `disable` is LiteLLM's for `none`. */
const otherEffort = z.preprocess(
  (given) => (given === "default" ? undefined : given === "disable" ? "none" : given),
  effort,
);
const onOrEffort = z.union([z.boolean(), otherEffort]).optional();

const templateArguments = z
  .object({
    reasoning_effort: otherEffort.optional(),
    enable_thinking: z.boolean().nullish(),
    thinking: z.boolean().nullish(),
    thinking_budget: thinkingTokenBudget,
    model_identity: unsupported("say who the model is in a system message"),
    builtin_tools: unsupported("ask for the server's tools as this API does", []),
  })
  .nullish();

export const REASONING_SPELLINGS = z.object({
  reasoning_effort: otherEffort.optional(),
  reasoning: z
    .object({
      effort: otherEffort.optional(),
      enabled: z.boolean().nullish(),
      max_tokens: thinkingTokenBudget,
      exclude: z.boolean().nullish(),
    })
    .nullish(),
  chat_template_kwargs: templateArguments,
  chat_template_args: templateArguments,
  think: onOrEffort,
  enable_thinking: z.boolean().nullish(),
  thinking: z.object({ type: z.string(), budget_tokens: thinkingTokenBudget }).nullish(),
  output_config: z.object({ effort }).nullish(),
  thinking_token_budget: thinkingTokenBudget,
  thinking_budget: thinkingTokenBudget,
  thinking_budget_tokens: thinkingTokenBudget,
  reasoning_budget_tokens: thinkingTokenBudget,
  include_reasoning: z.boolean().nullish(),
  reasoning_format: z
    .enum(["auto", "parsed", "deepseek", "hidden"], "reasoning is never put in the answer; use parsed or hidden")
    .nullish(),
});

export interface ReasoningSettings {
  /** Undefined if the request leaves it open. */
  readonly effort: ReasoningEffort | undefined;
  readonly budgetTokens: number | undefined;
  readonly isHidden: boolean;
}

/** Where a request has several spellings, the first one here wins. */
export function readReasoningSettings(request: Partial<z.output<typeof REASONING_SPELLINGS>>): ReasoningSettings {
  const { reasoning, thinking, think } = request;
  const template = request.chat_template_kwargs ?? request.chat_template_args;
  const named =
    request.output_config?.effort ??
    request.reasoning_effort ??
    reasoning?.effort ??
    template?.reasoning_effort ??
    (typeof think === "string" ? think : undefined);
  const switches = [reasoning?.enabled, template?.enable_thinking, template?.thinking, request.enable_thinking, think];
  const isOff = switches.includes(false) || thinking?.type === "disabled";
  return {
    // The model cannot do without reasoning, so off is the lowest effort.
    effort: named ? decodeEffort(named) : isOff ? "low" : undefined,
    budgetTokens:
      (thinking?.type === "enabled" ? thinking.budget_tokens : undefined) ??
      request.thinking_token_budget ??
      reasoning?.max_tokens ??
      request.thinking_budget ??
      request.thinking_budget_tokens ??
      request.reasoning_budget_tokens ??
      template?.thinking_budget,
    isHidden:
      request.include_reasoning === false || reasoning?.exclude === true || request.reasoning_format === "hidden",
  };
}
