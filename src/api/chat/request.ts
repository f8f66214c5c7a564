/** The request body of `POST /v1/chat/completions`. */
import { z } from "zod";
import { CHOICE_REQUEST } from "../run/choice-stream.ts";
import { FUNCTION, GRAMMAR } from "../run/decode/common-fields.ts";
import { name, orOtherTool, unsupported } from "../run/decode/fields.ts";
import { USER_LOCATION, VERBOSITY } from "../run/decode/hints.ts";
import { REASONING_SPELLINGS, UNSUPPORTED_SAMPLING } from "../run/decode/other-servers.ts";
import { FORMAT_SPELLINGS } from "./answer-format.ts";
import { CHAT_MESSAGE } from "./request-messages.ts";

const customFormat = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("grammar"), grammar: GRAMMAR }),
]);

const tool = orOtherTool(
  /^(?:function|custom)$/,
  z.discriminatedUnion("type", [
    z.object({ type: z.literal("function"), function: FUNCTION }),
    z.object({
      type: z.literal("custom"),
      custom: z.object({ name, description: z.string().nullish(), format: customFormat.nullish() }),
    }),
  ]),
);

const byName = z.object({ name: z.string() }).optional();
const namedTool = z.object({ type: z.string(), function: byName, custom: byName });
const toolChoice = z.union([
  z.string().pipe(z.enum(["auto", "none", "required"])),
  namedTool.extend({
    allowed_tools: z.object({ mode: z.enum(["auto", "required"]), tools: z.array(namedTool) }).optional(),
  }),
]);

/** Clients of llama.cpp and LM Studio say "no limit" with -1. */
const tokenLimit = z.preprocess((given) => (given === -1 ? null : given), z.int().min(1).nullish()).optional();

const NO_IDS: string = "replies hold no token ids";

export const CHAT_REQUEST = CHOICE_REQUEST.extend({
  ...UNSUPPORTED_SAMPLING.shape,
  ...REASONING_SPELLINGS.shape,
  ...FORMAT_SPELLINGS.shape,
  messages: z.array(CHAT_MESSAGE).min(1),
  max_completion_tokens: tokenLimit,
  max_tokens: tokenLimit,
  max_output_tokens: tokenLimit,
  max_new_tokens: tokenLimit,
  n_predict: tokenLimit,
  tools: z.array(tool).nullish(),
  builtin_tools: z.array(name).nullish(),
  tool_choice: toolChoice.nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  web_search_options: z.object({ user_location: z.object({ approximate: USER_LOCATION }).nullish() }).nullish(),
  logprobs: z.boolean().nullish(),
  top_logprobs: z.int().min(0).max(20).nullish(),
  verbosity: VERBOSITY,
  store: z.boolean().nullish(),
  continue_final_message: z.boolean().nullish(),
  add_generation_prompt: z.boolean().nullish(),

  functions: unsupported("use tools", []),
  function_call: unsupported("use tool_choice", "none", "auto"),
  modalities: unsupported("the model writes only text", ["text"]),
  audio: unsupported("the model writes only text"),
  moderation: unsupported("the server moderates nothing"),
  plugins: unsupported("use builtin_tools", []),
  documents: unsupported("put their text in a message", []),
  chat_template: unsupported("the prompt has the model's own format; send any other to /v1/completions"),
  echo: unsupported("use /v1/completions", false),
  prompt_logprobs: unsupported("use echo and logprobs in /v1/completions"),
  logprob_token_ids: unsupported("use top_logprobs"),
  return_token_ids: unsupported(NO_IDS, false),
  return_tokens_as_token_ids: unsupported(NO_IDS, false),
  return_prompt_text: unsupported("replies do not hold the prompt", false),
});

export type ChatRequest = z.output<typeof CHAT_REQUEST>;
export type NamedTool = z.output<typeof namedTool>;
