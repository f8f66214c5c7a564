/** The request body of `POST /v1/responses`. */
import { z } from "zod";
import { ATTRIBUTION } from "../run/attribution.ts";
import { SAMPLING, stopSequences } from "../run/decode/common-fields.ts";
import { unsupported } from "../run/decode/fields.ts";
import { VERBOSITY } from "../run/decode/hints.ts";
import { REASONING_SPELLINGS, UNSUPPORTED_SAMPLING } from "../run/decode/other-servers.ts";
import { TEXT_FORMAT } from "./input/text-format.ts";
import { ITEM, identifier } from "./input.ts";
import { TOOL } from "./request-tools.ts";

const namedTool = z.object({
  type: z.string(),
  name: z.string().nullish(),
  namespace: z.string().nullish(),
  server_label: z.string().nullish(),
});
const toolChoice = z.union([
  z.string().pipe(z.enum(["auto", "none", "required"])),
  namedTool.extend({ mode: z.enum(["auto", "none", "required"]).optional(), tools: z.array(namedTool).optional() }),
]);

const reasoning = REASONING_SPELLINGS.shape.reasoning
  .unwrap()
  .unwrap()
  .extend({
    summary: z.string().nullish(),
    generate_summary: z.string().nullish(),
    mode: unsupported("use reasoning.effort", "standard"),
    experimental: unsupported("use reasoning.effort", {}),
  });

const NO_HARMONY_MESSAGES: string = "send the history in input, or name it with previous_response_id";

/** OpenAI's and vLLM's fields that would change the result. */
const UNSUPPORTED = z.object({
  prompt: unsupported("use instructions"),
  moderation: unsupported("the server moderates nothing"),
  multi_agent: z.object({ enabled: unsupported("the server starts no subagents", false) }).nullish(),
  prompt_cache_options: z.object({ prewarm: unsupported("use max_output_tokens: 1", false) }).nullish(),
  previous_input_messages: unsupported(NO_HARMONY_MESSAGES, []),
  previous_response: unsupported(NO_HARMONY_MESSAGES),
  enable_response_messages: unsupported("a response has only its items", false),
  structured_outputs: unsupported("use text.format, or a custom tool with a grammar"),
  skip_special_tokens: unsupported("use /v1/completions to see control tokens", true),
});

export const METADATA = z.record(z.string(), z.string()).nullish();

export const RESPONSE_REQUEST = SAMPLING.extend({
  ...UNSUPPORTED_SAMPLING.shape,
  ...REASONING_SPELLINGS.shape,
  ...UNSUPPORTED.shape,
  input: z.union([z.string(), z.array(ITEM)]).nullish(),
  instructions: z.string().nullish(),
  previous_response_id: identifier.nullish(),
  conversation: z.union([identifier, z.object({ id: identifier })]).nullish(),
  store: z.boolean().nullish(),
  background: z.boolean().nullish(),
  include: z.array(z.string()).nullish(),
  reasoning: reasoning.nullish(),
  tools: z.array(TOOL).nullish(),
  tool_choice: toolChoice.nullish(),
  text: z.object({ format: TEXT_FORMAT.nullish(), verbosity: VERBOSITY }).nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  stop: stopSequences,
  truncation: z.enum(["auto", "disabled"]).nullish(),
  context_management: z
    .array(z.object({ type: z.literal("compaction"), compact_threshold: z.int().min(1).nullish() }))
    .max(1)
    .nullish(),
  return_progress: z.boolean().nullish(),
  top_logprobs: z.int().min(0).max(20).nullish(),
  max_output_tokens: z.int().min(1).nullish(),
  max_tool_calls: z.int().min(0).nullish(),
  user: ATTRIBUTION.shape.user,
  metadata: METADATA,
  safety_identifier: z.string().nullish(),
  prompt_cache_key: z.string().nullish(),
});

export type NamedTool = z.output<typeof namedTool>;
export type ResponseRequest = z.input<typeof RESPONSE_REQUEST>;
export type ValidRequest = z.output<typeof RESPONSE_REQUEST>;
