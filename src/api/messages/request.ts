/** The request bodies of `POST /v1/messages` and `/v1/messages/count_tokens`. */
import { z } from "zod";
import { ATTRIBUTION } from "../run/attribution.ts";
import { effort, NO_CREDENTIALS, SAMPLING, stopSequences } from "../run/decode/common-fields.ts";
import { jsonObject, name, unsupported } from "../run/decode/fields.ts";
import { REASONING_SPELLINGS, UNSUPPORTED_SAMPLING } from "../run/decode/other-servers.ts";
import { BLOCKS, TEXT_BLOCKS } from "./request-blocks.ts";
import { CONTEXT_FIELDS } from "./request-context.ts";
import { MESSAGES_TOOL } from "./request-tools.ts";

const message = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["user", "assistant"]), content: BLOCKS }),
  z.object({
    role: z.literal("system"),
    content: BLOCKS.default([]),
    clear_at: z.enum(["next_user_message", "never"]).nullish(),
    output_config: z.object({ effort }).nullish(),
  }),
]);

/** The fields that a thread keeps between requests. */
export const THREAD_FIELDS = z.object({
  system: TEXT_BLOCKS.nullish(),
  tools: z.array(MESSAGES_TOOL).nullish(),
  messages: z.array(message),
});

const tokens = z.int().min(0);
const format = z.object({ type: z.literal("json_schema"), schema: jsonObject }).nullish();
const isSerial = z.boolean().nullish();

export const COUNT_REQUEST = SAMPLING.extend({
  ...UNSUPPORTED_SAMPLING.shape,
  ...REASONING_SPELLINGS.pick({ think: true, reasoning_effort: true, chat_template_kwargs: true }).shape,
  ...THREAD_FIELDS.shape,
  ...CONTEXT_FIELDS.shape,
  thread: z
    .discriminatedUnion("type", [
      z.object({ type: z.literal("create") }),
      z.object({
        type: z.literal("continue"),
        previous_message_id: z.string().regex(/^[\w-]{1,512}$/, "expected the id of a message"),
      }),
    ])
    .nullish(),
  stop_sequences: stopSequences,
  thinking: z
    .object({
      type: z.string(),
      budget_tokens: tokens.nullish().transform((given) => given ?? undefined),
      display: z.string().nullish(),
    })
    .nullish(),
  output_config: z
    .object({ effort, format, task_budget: z.object({ total: tokens, remaining: tokens.nullish() }).nullish() })
    .nullish(),
  output_format: format,
  tool_choice: z
    .discriminatedUnion("type", [
      z.object({ type: z.enum(["auto", "any", "none"]), disable_parallel_tool_use: isSerial }),
      z.object({ type: z.literal("tool"), name: z.string(), disable_parallel_tool_use: isSerial }),
    ])
    .nullish(),
  mcp_servers: z
    .array(
      z.object({
        name,
        url: z.string().nullish(),
        authorization_token: unsupported(NO_CREDENTIALS),
        tool_configuration: z
          .object({ enabled: z.boolean().nullish(), allowed_tools: z.array(z.string()).nullish() })
          .nullish(),
      }),
    )
    .nullish(),
  container: z
    .union([
      z.string().max(512),
      z.object({ id: z.string().max(512).nullish(), skills: unsupported("there are no skills", []) }),
    ])
    .nullish(),
  resumption: z.object({ token: unsupported("no reply has one; send the paused message back") }).nullish(),
  billing_policy: z.object({ bill_to: unsupported("a run is billed to its API key", "self") }).nullish(),
  inference_geo: unsupported("the server cannot choose where the model runs", "global"),
});

export const MESSAGES_REQUEST = COUNT_REQUEST.extend({ ...ATTRIBUTION.shape, max_tokens: z.int().min(1) });

export type MessagesRequest = z.output<typeof COUNT_REQUEST> & { readonly max_tokens?: number };
export type InputMessage = z.output<typeof message>;
