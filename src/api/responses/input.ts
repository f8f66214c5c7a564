/** The items that a request or a conversation may hold. */
import { z } from "zod";
import { isJsonObject } from "../../../harmony/message.ts";
import { calledName, name, ONLY_TEXT, only } from "../fields.ts";

const textPart = z.object({ type: z.enum(["input_text", "output_text", "text"]), text: z.string() });
const refusalPart = z.object({ type: z.literal("refusal"), refusal: z.string() });
const content = z.union([z.string(), z.array(z.discriminatedUnion("type", [textPart, refusalPart], ONLY_TEXT))]);
const texts = z.array(z.object({ text: z.string() })).nullish();

export const identifier = z.string().regex(/^[!-~]{1,512}$/, "expected an id");
const id = z.union([identifier, z.literal("")]).nullish();
const call = { id, call_id: z.string(), name: calledName, namespace: name.nullish() };
const logs = z.discriminatedUnion("type", [z.object({ type: z.literal("logs"), logs: z.string() })], only("logs"));

const typedItem = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("message").optional(),
      id,
      role: z.enum(["user", "assistant", "system", "developer"]),
      content,
      phase: z.string().nullish(),
    }),
    z.object({
      type: z.literal("reasoning"),
      id,
      content: texts,
      summary: texts,
      encrypted_content: z.string().nullish(),
    }),
    z.object({ type: z.literal("function_call"), ...call, arguments: z.string() }),
    z.object({ type: z.literal("custom_tool_call"), ...call, input: z.string() }),
    z.object({
      type: z.enum(["function_call_output", "custom_tool_call_output"]),
      id,
      call_id: z.string(),
      output: content,
    }),
    z.object({
      type: z.literal("code_interpreter_call"),
      id,
      container_id: z.string().nullish(),
      code: z.string().nullish(),
      outputs: z.array(logs).nullish(),
    }),
    z.object({ type: z.literal("item_reference"), id: identifier }),
  ],
  only("a message, reasoning, an item_reference, or the call or output of a function, custom tool or code_interpreter"),
);

/** A message and a reference may both leave their type out. */
export const ITEM = z.preprocess(
  (item: z.input<typeof typedItem>) =>
    isJsonObject(item as unknown) && !item.type && !("role" in item) && "id" in (item as object)
      ? { ...(item as object), type: "item_reference" }
      : item,
  typedItem,
);

export type InputItem = z.output<typeof typedItem>;
export type Content = z.output<typeof content>;

/** An item that stands on its own: it has an id, refers to nothing, and has its reasoning in the clear. */
export type StoredItem = { id: string; status: string } & (
  | Exclude<InputItem, { type?: "message" | "reasoning" | "item_reference" }>
  | { type: "message"; role: "user" | "assistant" | "system" | "developer"; content: Content; phase?: string | null }
  | { type: "reasoning"; content: { type: "reasoning_text"; text: string }[] }
);

export const textOf = (value: Content): string =>
  typeof value === "string" ? value : value.map((part) => ("text" in part ? part.text : part.refusal)).join("");
