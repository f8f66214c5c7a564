/** The request body of `POST /v1/responses`. Unknown fields are ignored; what cannot be honoured is refused by name. */
import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../../harmony/message.ts";

const MAX_SCHEMA_DEPTH: number = 64;

const isShallow = (value: unknown, levels: number): boolean =>
  typeof value !== "object" ||
  value === null ||
  (levels > 0 && Object.values(value).every((it) => isShallow(it, levels - 1)));

const jsonSchema = z
  .custom<JsonObject>(isJsonObject, "expected a JSON Schema object")
  .refine((schema) => isShallow(schema, MAX_SCHEMA_DEPTH), `nested more than ${MAX_SCHEMA_DEPTH} levels deep`);

const name = z.string().regex(/^[\w-]{1,128}$/, "expected 1 to 128 letters, digits, underscores or dashes");

/** For a union on `type`, an error that names the type given. */
const only = (supported: string): { error: (issue: { input?: unknown }) => string } => ({
  error: ({ input }) =>
    isJsonObject(input)
      ? `${JSON.stringify(input.type ?? null)} is not supported; use ${supported}`
      : "expected an object",
});

/** A field that is accepted only where it asks for nothing. */
const unsupported = (remedy: string, ...harmless: unknown[]): z.ZodOptional<z.ZodUnknown> =>
  z
    .unknown()
    .refine((value) => value === null || harmless.includes(value), `not supported; ${remedy}`)
    .optional();

const textPart = z.object({ type: z.enum(["input_text", "output_text", "text"]), text: z.string() });
const refusalPart = z.object({ type: z.literal("refusal"), refusal: z.string() });
const content = z
  .union([
    z.string(),
    z.array(z.discriminatedUnion("type", [textPart, refusalPart], only("text: the model reads nothing else"))),
  ])
  .transform((value) =>
    typeof value === "string" ? value : value.map((part) => ("text" in part ? part.text : part.refusal)).join(""),
  );

const item = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("message").optional(),
      role: z.enum(["user", "assistant", "system", "developer"]),
      content,
      phase: z.string().nullish(),
    }),
    z.object({ type: z.literal("reasoning"), content: z.array(z.object({ text: z.string() })).nullish() }),
    z.object({
      type: z.literal("function_call"),
      call_id: z.string(),
      // Histories from other servers carry names with a piece of header stuck to them.
      name: z
        .string()
        .transform((given) => given.replace(/^functions\.|<\|.*/gs, ""))
        .pipe(name),
      arguments: z.string(),
    }),
    z.object({ type: z.literal("function_call_output"), call_id: z.string(), output: content }),
    z.object({
      type: z.literal("code_interpreter_call"),
      code: z.string().nullish(),
      outputs: z
        .array(z.discriminatedUnion("type", [z.object({ type: z.literal("logs"), logs: z.string() })], only("logs")))
        .nullish(),
    }),
  ],
  only("message, reasoning, function_call, function_call_output or code_interpreter_call"),
);

const container = z.object(
  {
    type: z.literal("auto").default("auto"),
    file_ids: z.array(z.string()).max(0, "files are not supported").optional(),
  },
  'containers are not kept; use {"type": "auto"}',
);

const tool = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("function"),
      name,
      description: z.string().nullish(),
      parameters: jsonSchema.nullish(),
      strict: z.boolean().nullish(),
    }),
    z.object({ type: z.literal("code_interpreter"), container: container.nullish() }),
  ],
  only("function or code_interpreter"),
);

const format = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("json_object") }),
  z.object({
    type: z.literal("json_schema"),
    name,
    description: z.string().nullish(),
    schema: jsonSchema,
    strict: z.boolean().nullish(),
  }),
]);

const RESEND: string = "send the earlier items in input";

export const REQUEST = z.object({
  model: z.string().nullish(),
  input: z.union([z.string(), z.array(item).min(1)]),
  instructions: z.string().nullish(),
  stream: z.boolean().nullish(),
  reasoning: z
    .object({ effort: z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]).nullish() })
    .nullish(),
  tools: z.array(tool).nullish(),
  tool_choice: z.enum(["auto", "none"], 'only "auto" and "none" are supported').nullish(),
  text: z.object({ format: format.nullish() }).nullish(),
  temperature: z.number().min(0).max(2).nullish(),
  top_p: z.number().min(0).max(1).nullish(),
  top_k: z.int().min(0).nullish(),
  seed: z.int().nullish(),
  max_output_tokens: z.int().min(1).nullish(),
  max_tool_calls: z.int().min(0).nullish(),
  metadata: z.record(z.string(), z.string()).nullish(),
  safety_identifier: z.string().nullish(),
  prompt_cache_key: z.string().nullish(),
  previous_response_id: unsupported(RESEND),
  conversation: unsupported(RESEND),
  prompt: unsupported("use instructions"),
  background: unsupported("leave it out", false),
  top_logprobs: unsupported("leave it out", 0),
  presence_penalty: unsupported("leave it out", 0),
  frequency_penalty: unsupported("leave it out", 0),
});

export type ResponseRequest = z.input<typeof REQUEST>;
export type ValidRequest = z.output<typeof REQUEST>;
export type InputItem = z.output<typeof item>;
