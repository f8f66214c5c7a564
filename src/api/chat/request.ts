/** The request body of `POST /v1/chat/completions`. */
import { z } from "zod";
import { FILE_REFERENCE } from "../files/attachments.ts";
import { CHOICE_REQUEST } from "../run/choice-stream.ts";
import { effort, FUNCTION, GRAMMAR, SCHEMA_FORMAT, thinkingTokenBudget } from "../run/decode/common-fields.ts";
import { calledName, name, ONLY_TEXT, orOtherTool, unsupported } from "../run/decode/fields.ts";

const textParts = [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("refusal"), refusal: z.string() }).transform(({ refusal }) => ({ text: refusal })),
] as const;
const content = z
  .union([z.string(), z.array(z.discriminatedUnion("type", textParts, ONLY_TEXT))])
  .transform((value) => (typeof value === "string" ? value : value.map(({ text }) => text).join("")));
const filePart = z.object({ type: z.literal("file"), file: FILE_REFERENCE });
const userContent = z.union([z.string(), z.array(z.discriminatedUnion("type", [...textParts, filePart], ONLY_TEXT))]);

const builtinCall = z.object({
  name: calledName.default("python"),
  input: z.string(),
  output: z.string(),
  failed: z.boolean().nullish(),
  url: z.string().nullish(),
  urls: z.array(z.string()).nullish().catch(undefined),
});

const call = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("function").optional(),
    id: z.string(),
    function: z.object({ name: calledName, arguments: z.string() }),
  }),
  z.object({ type: z.literal("custom"), id: z.string(), custom: z.object({ name: calledName, input: z.string() }) }),
]);

const message = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["system", "developer"]), content }),
  z.object({ role: z.literal("user"), content: userContent }),
  z.object({
    role: z.literal("assistant"),
    content: content.nullish(),
    refusal: z.string().nullish(),
    reasoning: z.string().nullish(),
    reasoning_content: z.string().nullish(),
    builtin_calls: z.array(builtinCall).nullish(),
    tool_calls: z.array(call).nullish(),
    function_call: unsupported("use tool_calls"),
    audio: unsupported("the model reads only text"),
  }),
  z.object({ role: z.literal("tool"), tool_call_id: z.string(), content }),
]);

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

export const CHAT_REQUEST = CHOICE_REQUEST.extend({
  messages: z.array(message).min(1),
  max_completion_tokens: z.int().min(1).nullish(),
  reasoning_effort: effort,
  thinking_token_budget: thinkingTokenBudget,
  tools: z.array(tool).nullish(),
  builtin_tools: z.array(name).nullish(),
  tool_choice: toolChoice.nullish(),
  response_format: z
    .discriminatedUnion("type", [
      z.object({ type: z.enum(["text", "json_object"]) }),
      z.object({ type: z.literal("json_schema"), json_schema: SCHEMA_FORMAT }),
    ])
    .nullish(),
  logprobs: z.boolean().nullish(),
  top_logprobs: z.int().min(0).max(20).nullish(),
  functions: unsupported("use tools", []),
  function_call: unsupported("use tool_choice", "none", "auto"),
  modalities: unsupported("the model writes only text", ["text"]),
  audio: unsupported("the model writes only text"),
  moderation: unsupported("the server moderates nothing"),
  web_search_options: z.object({}).nullish(),
});

export type ChatRequest = z.output<typeof CHAT_REQUEST>;
export type UserContent = z.output<typeof userContent>;
export type EarlierCall = z.output<typeof builtinCall>;
export type NamedTool = z.output<typeof namedTool>;
