/** The request bodies of `POST /v1/messages` and `/v1/messages/count_tokens`. */
import { z } from "zod";
import { ATTRIBUTION } from "../run/attribution.ts";
import { domains, effort, NO_CREDENTIALS, SAMPLING, stopSequences } from "../run/decode/common-fields.ts";
import { calledName, jsonObject, name, ONLY_TEXT, only, orOtherTool, unsupported } from "../run/decode/fields.ts";
import { joinParts, type TextPart } from "../run/decode/history.ts";

const text = z.object({ type: z.literal("text"), text: z.string() });
const texts = z.array(z.discriminatedUnion("type", [text], ONLY_TEXT));

/** Turns a document or a search result into a text block with its own paragraph. */
const quoted = (...paragraphs: (string | null | undefined)[]): TextPart & { type: "text" } => ({
  type: "text",
  text: paragraphs.filter(Boolean).join("\n\n"),
  isApart: true,
});
const flat = (value: string | readonly TextPart[]): string => (typeof value === "string" ? value : joinParts(value));

const source = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), data: z.string() }),
    z.object({ type: z.literal("content"), content: z.union([z.string(), texts]) }),
  ],
  ONLY_TEXT,
);

/** The block types that are read as text. */
const readable = [
  text,
  z
    .object({ type: z.literal("document"), title: z.string().nullish(), context: z.string().nullish(), source })
    .transform((it) =>
      quoted(it.title, it.context, it.source.type === "text" ? it.source.data : flat(it.source.content)),
    ),
  z
    .object({ type: z.literal("search_result"), title: z.string(), source: z.string(), content: texts })
    .transform((it) => quoted(it.title, it.source, flat(it.content))),
  z
    .object({ type: z.literal("tool_reference"), tool_name: z.string() })
    .transform((it) => quoted(`The tool ${it.tool_name} is available.`)),
] as const;

const executionResult = z.discriminatedUnion("type", [
  z.object({ type: z.literal("code_execution_result"), stdout: z.string(), stderr: z.string() }),
  z.object({ type: z.literal("code_execution_tool_result_error"), error_code: z.string() }),
]);

const webError = z.object({ error_code: z.string() });
const searchResult = z.union([
  z.array(z.object({ url: z.string().nullish().catch(undefined), encrypted_content: z.string().nullish() })),
  webError,
]);
const fetchResult = z.union([
  z.object({ url: z.string(), content: z.object({ source: z.object({ type: z.string(), data: z.string() }) }) }),
  webError,
]);

const enabling = z.object({ enabled: z.boolean().nullish() });

const block = z.discriminatedUnion(
  "type",
  [
    ...readable,
    z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string().nullish() }),
    z.object({ type: z.literal("redacted_thinking"), data: z.string() }),
    z.object({ type: z.literal("tool_use"), id: z.string(), name: calledName, input: jsonObject }),
    z.object({
      type: z.literal("tool_result"),
      tool_use_id: z.string(),
      content: z
        .union([z.string(), z.array(z.discriminatedUnion("type", readable, ONLY_TEXT))])
        .transform(flat)
        .nullish(),
      is_error: z.boolean().nullish(),
      status: z.unknown().optional(),
    }),
    z.object({
      type: z.literal("server_tool_use"),
      id: z.string(),
      name: z.enum(["code_execution", "web_search", "web_fetch"]),
      input: jsonObject,
    }),
    z.object({ type: z.literal("web_search_tool_result"), tool_use_id: z.string(), content: searchResult }),
    z.object({ type: z.literal("web_fetch_tool_result"), tool_use_id: z.string(), content: fetchResult }),
    z.object({
      type: z.literal("mcp_tool_use"),
      id: z.string(),
      name: calledName,
      server_name: name,
      input: jsonObject,
    }),
    z.object({
      type: z.literal("mcp_tool_result"),
      tool_use_id: z.string(),
      content: z.union([z.string(), texts]).transform(flat).nullish(),
    }),
    z.object({ type: z.literal("container_upload"), file_id: z.string() }),
    z.object({ type: z.literal("code_execution_tool_result"), tool_use_id: z.string(), content: executionResult }),
  ],
  only("text, thinking, or the use or result of a tool: the model reads nothing else"),
);

const blocks = z
  .union([z.string(), z.array(block)])
  .transform((value) => (typeof value === "string" ? [{ type: "text", text: value } as const] : value));

const tool = orOtherTool(
  /^(?:custom|mcp_toolset|(?:code_execution|web_search|web_fetch)_\d+)$/,
  z.union([
    z.object({
      type: z.literal("custom").nullish(),
      name,
      description: z.string().nullish(),
      input_schema: jsonObject,
      strict: z.boolean().nullish(),
    }),
    z.object({ type: z.templateLiteral(["code_execution_", z.int()]) }),
    z.object({
      type: z.templateLiteral([z.enum(["web_search_", "web_fetch_"]), z.int()]),
      allowed_domains: domains,
      blocked_domains: domains,
      max_uses: z.int().min(0).nullish(),
    }),
    z.object({
      type: z.literal("mcp_toolset"),
      mcp_server_name: name,
      default_config: enabling.nullish(),
      configs: z.record(z.string(), enabling).nullish(),
    }),
  ]),
);

const format = z.object({ type: z.literal("json_schema"), schema: jsonObject }).nullish();

export const COUNT_REQUEST = SAMPLING.extend({
  system: z.union([z.string(), texts]).nullish(),
  messages: z.array(z.object({ role: z.enum(["user", "assistant", "system"]), content: blocks })).min(1),
  stop_sequences: stopSequences,
  thinking: z
    .object({ type: z.string(), budget_tokens: z.int().min(0).nullish(), display: z.string().nullish() })
    .nullish(),
  output_config: z.object({ effort, format }).nullish(),
  output_format: format,
  tools: z.array(tool).nullish(),
  tool_choice: z
    .discriminatedUnion("type", [
      z.object({ type: z.enum(["auto", "any", "none"]) }),
      z.object({ type: z.literal("tool"), name: z.string() }),
    ])
    .nullish(),
  mcp_servers: z
    .array(
      z.object({
        name,
        url: z.string().nullish(),
        authorization_token: unsupported(NO_CREDENTIALS),
        tool_configuration: enabling.extend({ allowed_tools: z.array(z.string()).nullish() }).nullish(),
      }),
    )
    .nullish(),
  container: z
    .union([
      z.string().max(512),
      z.object({ id: z.string().max(512).nullish(), skills: unsupported("there are no skills", []) }),
    ])
    .nullish(),
});

export const MESSAGES_REQUEST = COUNT_REQUEST.extend({ ...ATTRIBUTION.shape, max_tokens: z.int().min(1) });

export type MessagesRequest = z.output<typeof COUNT_REQUEST> & { readonly max_tokens?: number };
export type InputBlock = z.output<typeof block>;
