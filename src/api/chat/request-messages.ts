/** The messages of a Chat Completions request, as OpenAI and gpt-oss's other servers spell them. */
import { z } from "zod";
import { FILE_REFERENCE } from "../files/attachments.ts";
import { calledName, jsonObject } from "../run/decode/fields.ts";
import { partsUnion } from "../run/decode/left-out.ts";

const toText = (text: string): { type: "text"; text: string } => ({ type: "text", text });

const textParts = [
  z
    .object({ type: z.enum(["text", "input_text", "output_text"]), text: z.string() })
    .transform((it) => toText(it.text)),
  z.object({ type: z.literal("refusal"), refusal: z.string() }).transform((it) => toText(it.refusal)),
] as const;

/** A string is short for a text part, alone or in the list. */
const partList = <Part>(part: z.ZodType<Part>): z.ZodType<(Part | ReturnType<typeof toText>)[]> =>
  z.union([
    z.string().transform((text) => [toText(text)]),
    z.array(z.preprocess((given) => (typeof given === "string" ? toText(given) : given), part)),
  ]);

const content = partList(partsUnion(textParts));
const userContent = partList(partsUnion([...textParts, z.object({ type: z.literal("file"), file: FILE_REFERENCE })]));

/** Reasoning may have come from another provider. A form that holds no plain text is dropped. */
const optionalText = z.string().nullish().catch(undefined);
const thought = z.object({ thinking: optionalText, reasoning: optionalText, text: optionalText });
const readThought = (it: z.output<typeof thought>): string => it.thinking ?? it.reasoning ?? it.text ?? "";
const thoughts = z
  .array(thought)
  .transform((list) => list.map(readThought).join(""))
  .nullish()
  .catch(undefined);

const assistantContent = partList(
  partsUnion([
    ...textParts,
    thought
      .extend({ type: z.enum(["thinking", "redacted_thinking", "reasoning"]) })
      .transform((it) => ({ type: "reasoning" as const, text: readThought(it) })),
    // LangChain repeats among the parts what `tool_calls` holds.
    z.object({ type: z.enum(["tool_use", "tool_call", "function_call"]) }).transform(() => toText("")),
  ]),
);

const builtinCall = z.object({
  name: calledName.default("python"),
  input: z.string(),
  output: z.string(),
  failed: z.boolean().nullish(),
  url: z.string().nullish(),
  urls: z.array(z.string()).nullish().catch(undefined),
});

const functionCall = z.object({
  name: calledName,
  arguments: z.union([z.string(), jsonObject.transform((given) => JSON.stringify(given))]),
});

const call = z.discriminatedUnion("type", [
  z.object({ type: z.literal("function").optional(), id: z.string(), function: functionCall }),
  z.object({ type: z.literal("custom"), id: z.string(), custom: z.object({ name: calledName, input: z.string() }) }),
]);

const assistantMessage = z.object({
  role: z.literal("assistant"),
  content: assistantContent.nullish(),
  refusal: z.string().nullish(),
  reasoning: optionalText,
  reasoning_content: optionalText,
  reasoning_text: optionalText,
  thinking: optionalText,
  reasoning_details: thoughts,
  thinking_blocks: thoughts,
  builtin_calls: z.array(builtinCall).nullish(),
  tool_calls: z.array(call).nullish(),
  function_call: functionCall.nullish(),
  audio: z.unknown().optional(),
  /** The model goes on from this message's text. */
  prefix: z.boolean().nullish(),
});

export const CHAT_MESSAGE = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["system", "developer"]), content }),
  z.object({ role: z.literal("user"), name: optionalText, content: userContent }),
  assistantMessage,
  z.object({ role: z.literal("tool"), tool_call_id: z.string(), content: content.nullish() }),
  z.object({ role: z.literal("function"), name: calledName, content: content.nullish() }),
]);

export type ChatMessage = z.output<typeof CHAT_MESSAGE>;
export type ChatAnswer = z.output<typeof assistantMessage>;
export type EarlierCall = z.output<typeof builtinCall>;
