/** The request body of `POST /v1/responses`. */
import { z } from "zod";
import { ATTRIBUTION } from "../run/attribution.ts";
import { effort, SAMPLING, SCHEMA_FORMAT, thinkingTokenBudget } from "../run/decode/common-fields.ts";
import { unsupported } from "../run/decode/fields.ts";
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
  namedTool.extend({ mode: z.enum(["auto", "required"]).optional(), tools: z.array(namedTool).optional() }),
]);

const format = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("json_object") }),
  SCHEMA_FORMAT.extend({ type: z.literal("json_schema") }),
]);

export const METADATA = z.record(z.string(), z.string()).nullish();

export const RESPONSE_REQUEST = SAMPLING.extend({
  input: z.union([z.string(), z.array(ITEM)]).nullish(),
  instructions: z.string().nullish(),
  previous_response_id: identifier.nullish(),
  conversation: z.union([identifier, z.object({ id: identifier })]).nullish(),
  store: z.boolean().nullish(),
  background: z.boolean().nullish(),
  include: z.array(z.string()).nullish(),
  reasoning: z.object({ effort, summary: z.string().nullish() }).nullish(),
  tools: z.array(TOOL).nullish(),
  tool_choice: toolChoice.nullish(),
  text: z.object({ format: format.nullish() }).nullish(),
  truncation: z.enum(["auto", "disabled"]).nullish(),
  context_management: z
    .array(z.object({ type: z.literal("compaction"), compact_threshold: z.int().min(1).nullish() }))
    .max(1)
    .nullish(),
  return_progress: z.boolean().nullish(),
  top_logprobs: z.int().min(0).max(20).nullish(),
  max_output_tokens: z.int().min(1).nullish(),
  max_tool_calls: z.int().min(0).nullish(),
  thinking_token_budget: thinkingTokenBudget,
  user: ATTRIBUTION.shape.user,
  metadata: METADATA,
  safety_identifier: z.string().nullish(),
  prompt_cache_key: z.string().nullish(),
  prompt: unsupported("use instructions"),
  moderation: unsupported("the server moderates nothing"),
});

export type ResponseRequest = z.input<typeof RESPONSE_REQUEST>;
export type ValidRequest = z.output<typeof RESPONSE_REQUEST>;
