/** The blocks of a request's messages. */
import { z } from "zod";
import { FEW_FILE_IDS } from "../files/attachments.ts";
import { calledName, jsonObject, name } from "../run/decode/fields.ts";
import { joinParts, type TextPart } from "../run/decode/history.ts";
import { type LeftOutPart, leaveOut, type PartRefusal, partsUnion } from "../run/decode/left-out.ts";
import { MESSAGES_TOOL } from "./request-tools.ts";

/** A block of any type that is read as text. */
export interface ReadBlock extends TextPart {
  readonly type: "text";
  readonly refusal?: PartRefusal;
  /** The deferred tool that it makes available. */
  readonly loads?: string;
}

const quoted = (...paragraphs: (string | null | undefined)[]): ReadBlock => ({
  type: "text",
  text: paragraphs.filter(Boolean).join("\n\n"),
  isApart: true,
});

/** A string is short for one text block. */
const blockList = <Block>(block: z.ZodType<Block>): z.ZodType<(Block | ReadBlock)[]> =>
  z
    .union([z.string(), z.array(block)])
    .transform((value) => (typeof value === "string" ? [{ type: "text", text: value } as const] : value));

const text = z.object({ type: z.literal("text"), text: z.string() });
export const TEXT_BLOCKS = blockList(partsUnion([text]));

const citations = z
  .object({ enabled: z.boolean().nullish() })
  .nullish()
  .transform((given): PartRefusal | undefined =>
    given?.enabled ? { field: "citations", reason: "only web pages can be cited; leave it out" } : undefined,
  );

const document = z.object({
  type: z.literal("document"),
  title: z.string().nullish(),
  context: z.string().nullish(),
  citations,
  source: partsUnion([
    z.object({ type: z.literal("text"), data: z.string() }),
    z.object({ type: z.literal("content"), content: TEXT_BLOCKS }),
  ]),
});

function readDocument({ title, context, source, citations }: z.output<typeof document>): ReadBlock | LeftOutPart {
  if (source.type === "text") return { ...quoted(title, context, source.data), refusal: citations };
  if (source.type === "left_out")
    return { ...leaveOut("document"), refusal: { ...source.refusal, field: "source.type" } };
  const unread = source.content.find((part) => part.type === "left_out");
  const refusal = unread ? { ...unread.refusal, field: "source.content" } : citations;
  return { ...quoted(title, context, joinParts(source.content)), refusal };
}

const readable = [
  text,
  document.transform(readDocument),
  z
    .object({
      type: z.literal("search_result"),
      title: z.string(),
      source: z.string(),
      content: TEXT_BLOCKS,
      citations,
    })
    .transform((it): ReadBlock => ({ ...quoted(it.title, it.source, joinParts(it.content)), refusal: it.citations })),
  z
    .object({ type: z.literal("tool_reference"), tool_name: z.string() })
    .transform((it): ReadBlock => ({ ...quoted(`The tool ${it.tool_name} is available.`), loads: it.tool_name })),
  z
    .object({
      type: z.literal("browser_state"),
      tabs: z.array(jsonObject),
      state_changes: z.array(jsonObject).nullish(),
    })
    .transform(({ type: _, ...state }) => quoted(`The browser's state: ${JSON.stringify(state)}`)),
] as const;

const failure = z.object({ error_code: z.string() });
const executionResult = z.union([
  z.object({
    // Another server's output may come only as `encrypted_stdout`.
    stdout: z.string().default("[The output was left out here: it is encrypted.]\n"),
    stderr: z.string(),
    return_code: z.int().nullish(),
  }),
  failure,
]);
const searchResult = z.union([
  z.array(z.object({ url: z.string().nullish().catch(undefined), encrypted_content: z.string().nullish() })),
  failure,
]);
const fetchResult = z.union([z.object({ url: z.string(), content: document }), failure]);

const toolReference = [
  z.object({ type: z.literal("tool_reference"), name: z.string() }),
  z.object({ type: z.literal("mcp_tool_reference"), server_name: z.string(), name: z.string() }),
  z.object({ type: z.literal("mcp_toolset_reference"), server_name: z.string() }),
] as const;
const toolDefinition = z.object({ type: z.literal("tool_definition"), definition: MESSAGES_TOOL });
const toolChanges = [
  z.object({
    type: z.literal("tool_addition"),
    tool: z.discriminatedUnion("type", [...toolReference, toolDefinition]),
  }),
  z.object({ type: z.literal("tool_removal"), tool: z.discriminatedUnion("type", toolReference) }),
] as const;

const DROPPED = { type: "dropped" } as const;

/** One without content says that a compaction failed. */
const compaction = z
  .object({
    type: z.literal("compaction"),
    content: z.string().nullish(),
    encrypted_content: z.string().nullish(),
    tool_changes: z.array(z.discriminatedUnion("type", toolChanges)).nullish(),
  })
  .transform((given) => (given.content ? given : DROPPED));

const block = partsUnion([
  compaction,
  ...readable,
  ...toolChanges,
  z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string().nullish() }),
  z.object({ type: z.literal("redacted_thinking"), data: z.string() }),
  z.object({ type: z.literal("tool_use"), id: z.string(), name: calledName, input: jsonObject }),
  z.object({
    type: z.literal("tool_result"),
    tool_use_id: z.string(),
    content: blockList(partsUnion(readable)).nullish(),
    is_error: z.boolean().nullish(),
    status: z.unknown().optional(),
  }),
  z.object({ type: z.literal("server_tool_use"), id: z.string(), name: calledName, input: jsonObject }),
  z.object({ type: z.literal("web_search_tool_result"), tool_use_id: z.string(), content: searchResult }),
  z.object({ type: z.literal("web_fetch_tool_result"), tool_use_id: z.string(), content: fetchResult }),
  z.object({ type: z.literal("code_execution_tool_result"), tool_use_id: z.string(), content: executionResult }),
  z.object({ type: z.literal("bash_code_execution_tool_result"), tool_use_id: z.string(), content: executionResult }),
  z.object({
    type: z.enum(["advisor_tool_result", "text_editor_code_execution_tool_result"]),
    tool_use_id: z.string(),
    content: jsonObject,
  }),
  z.object({
    type: z.literal("tool_search_tool_result"),
    tool_use_id: z.string(),
    content: z.union([z.object({ tool_references: z.array(z.object({ tool_name: z.string() })) }), failure]),
  }),
  z.object({ type: z.literal("mcp_tool_use"), id: z.string(), name: calledName, server_name: name, input: jsonObject }),
  z.object({ type: z.literal("mcp_tool_result"), tool_use_id: z.string(), content: TEXT_BLOCKS.nullish() }),
  z.object({ type: z.literal("container_upload"), file_id: z.string() }),
  // Claude Code's name for a remark between two calls.
  z
    .object({ type: z.literal("connector_text"), connector_text: z.string().default("") })
    .transform((it) => quoted(it.connector_text)),
  // These tell Anthropic's servers about their own state.
  z.object({ type: z.enum(["fallback", "mcp_tool_listing", "cache_edits"]) }).transform(() => DROPPED),
]);

export const BLOCKS = blockList(block).check(FEW_FILE_IDS);

export type InputBlock = z.output<typeof block>;
export type BlockByType<Type> = Extract<InputBlock, { type: Type }>;
