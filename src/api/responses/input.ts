/** The items that a request or a conversation may hold. */
import { z } from "zod";
import { isJsonObject } from "../../../harmony/message.ts";
import { effort } from "../run/decode/common-fields.ts";
import { calledName, jsonObject, name, only } from "../run/decode/fields.ts";
import { CONTENT, type ItemContent } from "./input/content.ts";
import { TEXT_FORMAT } from "./input/text-format.ts";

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
const toolSearch = { id, call_id: someText, execution: someText };

const someNumber = z.number().nullish();
const commandOutput = z.object({
  stdout: z.string(),
  stderr: z.string(),
  outcome: z.discriminatedUnion("type", [
    z.object({ type: z.literal("timeout") }),
    z.object({ type: z.literal("exit"), exit_code: z.number() }),
  ]),
});
const localCommand = z.object({
  type: z.literal("exec").catch("exec"),
  command: z.array(z.string()),
  env: z.record(z.string(), z.string()).nullish(),
  working_directory: someText,
  timeout_ms: someNumber,
});
const patchOperation = z.object({
  type: z.enum(["create_file", "update_file", "delete_file"]),
  path: z.string(),
  diff: someText,
  move_to: someText,
});

const typedItem = z.discriminatedUnion(
  "type",
  [
    z.object({
      type: z.literal("message").optional(),
      id,
      role: z.enum(["user", "assistant", "system", "developer"]),
      content: CONTENT,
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
      call_id: someText,
      name: calledName.nullish(),
      namespace: name.nullish(),
      output: CONTENT,
    }),
    z.object({
      type: z.literal("shell_call"),
      id,
      call_id: z.string(),
      status: someText,
      action: z.object({ commands: z.array(z.string()), timeout_ms: someNumber, max_output_length: someNumber }),
      environment: z.object({ type: z.string(), container_id: someText }).nullish(),
    }),
    z.object({ type: z.literal("shell_call_output"), id, call_id: z.string(), output: z.array(commandOutput) }),
    z.object({ type: z.literal("local_shell_call"), id, call_id: someText, action: localCommand }),
    z.object({ type: z.literal("local_shell_call_output"), id, call_id: someText, output: z.string() }),
    z.object({ type: z.literal("apply_patch_call"), id, call_id: z.string(), operation: patchOperation }),
    z.object({
      type: z.literal("apply_patch_call_output"),
      id,
      call_id: z.string(),
      status: someText,
      output: someText,
    }),
    z.object({ type: z.literal("tool_search_call"), ...toolSearch, arguments: jsonObject.nullish().catch(null) }),
    z.object({ type: z.literal("tool_search_output"), ...toolSearch, tools: z.array(jsonObject) }),
    z.object({
      type: z.literal("additional_tools"),
      id,
      role: z.literal("developer").catch("developer"),
      tools: z.array(jsonObject),
    }),
    z.object({
      type: z.literal("configuration_update"),
      id,
      reasoning: z.object({ effort }).nullish(),
      text: z.object({ format: TEXT_FORMAT.nullish() }).nullish(),
    }),
    z.object({ type: z.literal("agent_message"), id, author: z.string(), recipient: someText, content: CONTENT }),
    z.object({ type: z.literal("foreign"), id: id.catch(undefined), given: jsonObject }),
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
  only("a type that is a string"),
);

/** A message and a reference may both leave their type out. An item of a type that is not served is kept whole. */
function classify(item: unknown): unknown {
  if (!isJsonObject(item)) return item;
  const { type } = item;
  if (!type) return !("role" in item) && "id" in item ? { ...item, type: "item_reference" } : item;
  if (typeof type !== "string" || type === "item_reference") return item;
  return type !== "foreign" && Object.hasOwn(ID_PREFIXES, type) ? item : { type: "foreign", id: item.id, given: item };
}

export const ITEM = z.preprocess((item: z.input<typeof typedItem>) => classify(item), typedItem);

export type InputItem = z.output<typeof typedItem>;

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
  shell_call: "sh",
  shell_call_output: "sho",
  local_shell_call: "lsh",
  local_shell_call_output: "lsho",
  apply_patch_call: "apc",
  apply_patch_call_output: "apco",
  tool_search_call: "tsc",
  tool_search_output: "tso",
  additional_tools: "at",
  configuration_update: "cfg",
  agent_message: "amsg",
  foreign: "item",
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
