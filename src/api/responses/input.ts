/** The items that a request or a conversation may hold. */
import { z } from "zod";
import { isJsonObject } from "../../../harmony/message.ts";
import { FILE_REFERENCE } from "../files/attachments.ts";
import { calledName, name, ONLY_TEXT, only } from "../run/decode/fields.ts";

const textPart = z.object({ type: z.enum(["input_text", "output_text", "text"]), text: z.string() });
const refusalPart = z.object({ type: z.literal("refusal"), refusal: z.string() });
const filePart = FILE_REFERENCE.extend({ type: z.literal("input_file") });
const output = z.union([z.string(), z.array(z.discriminatedUnion("type", [textPart, refusalPart], ONLY_TEXT))]);
const content = z.union([
  z.string(),
  z.array(z.discriminatedUnion("type", [textPart, refusalPart, filePart], ONLY_TEXT)),
]);
const texts = z.array(z.object({ text: z.string() })).nullish();

export const identifier = z.string().regex(/^[!-~]{1,512}$/, "expected an id");
const id = z.union([identifier, z.literal("")]).nullish();
const call = { id, call_id: z.string(), name: calledName, namespace: name.nullish() };
const pythonOutput = z.discriminatedUnion(
  "type",
  [z.object({ type: z.literal("logs"), logs: z.string() }), z.object({ type: z.literal("image"), url: z.string() })],
  only("logs or image"),
);
const someText = z.string().nullish();
const mcpCall = { id, server_label: name, name: calledName, arguments: z.string() };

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
      output,
    }),
    z.object({
      type: z.literal("code_interpreter_call"),
      id,
      container_id: z.string().nullish(),
      code: z.string().nullish(),
      outputs: z.array(pythonOutput).nullish(),
    }),
    z.object({
      type: z.literal("web_search_call"),
      id,
      status: someText,
      action: z
        .looseObject({
          type: z.string(),
          query: someText,
          queries: z.array(z.string()).nullish(),
          url: someText,
          pattern: someText,
        })
        .nullish(),
      arguments: someText,
      output: someText,
    }),
    z.object({
      type: z.literal("mcp_call"),
      ...mcpCall,
      status: someText,
      container_id: someText,
      approval_request_id: someText,
      output: someText,
      error: z.union([z.string(), z.looseObject({ message: someText })]).nullish(),
    }),
    z.object({ type: z.literal("mcp_list_tools"), id, server_label: name, tools: z.array(z.unknown()).nullish() }),
    z.object({ type: z.literal("mcp_approval_request"), ...mcpCall }),
    z.object({
      type: z.literal("mcp_approval_response"),
      id,
      approval_request_id: identifier,
      approve: z.boolean(),
      reason: someText,
    }),
    z.object({ type: z.literal("compaction"), id, encrypted_content: z.string() }),
    z.object({ type: z.literal("compaction_trigger"), id }),
    z.object({ type: z.literal("item_reference"), id: identifier }),
  ],
  only(
    "a message, reasoning, an item_reference, or the items of a function, custom tool, code_interpreter, web_search or mcp",
  ),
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
export type ItemContent = z.output<typeof content>;

/** A resolved item: it has an id, is not a reference, and has its reasoning decrypted. */
export type StoredItem = { id: string; status: string } & (
  | Exclude<InputItem, { type?: "message" | "reasoning" | "item_reference" }>
  | {
      type: "message";
      role: "user" | "assistant" | "system" | "developer";
      content: ItemContent;
      phase?: string | null;
    }
  | { type: "reasoning"; content: { type: "reasoning_text"; text: string }[] }
);

export type ItemByType<Type> = Extract<StoredItem, { type: Type }>;

export const ID_PREFIXES: Readonly<Record<StoredItem["type"], string>> = {
  message: "msg",
  reasoning: "rs",
  compaction: "cmp",
  compaction_trigger: "cmpt",
  function_call: "fc",
  function_call_output: "fco",
  custom_tool_call: "ctc",
  custom_tool_call_output: "ctco",
  code_interpreter_call: "ci",
  web_search_call: "ws",
  mcp_call: "mcp",
  mcp_list_tools: "mcpl",
  mcp_approval_request: "mcpr",
  mcp_approval_response: "mcpa",
};

/** The items of one call share an id suffix, so that the store can find them. Undefined for a foreign id. */
export function relatedId(callOrRequestId: string, type: StoredItem["type"]): string | undefined {
  const suffix = /^(?:call|mcpr)(_[0-9a-f]{32})$/.exec(callOrRequestId)?.[1];
  return suffix && ID_PREFIXES[type] + suffix;
}

export const contentText = (value: ItemContent): string =>
  typeof value === "string"
    ? value
    : value.map((part) => ("text" in part ? part.text : "refusal" in part ? part.refusal : "")).join("");
