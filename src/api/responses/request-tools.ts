/** The tools of a request to `POST /v1/responses`. */
import { z } from "zod";
import { domains, FUNCTION, GRAMMAR, NO_CREDENTIALS } from "../run/decode/common-fields.ts";
import { name, only, orOtherTool, unsupported } from "../run/decode/fields.ts";
import { identifier } from "./input.ts";

const functionTool = FUNCTION.extend({ type: z.literal("function") });
const customTool = z.object({
  type: z.literal("custom"),
  name,
  description: z.string().nullish(),
  format: z
    .discriminatedUnion("type", [z.object({ type: z.literal("text") }), GRAMMAR.extend({ type: z.literal("grammar") })])
    .nullish(),
});

const container = z.union([
  identifier,
  z.object({ type: z.literal("auto").default("auto"), file_ids: z.array(z.string()).optional() }),
]);

const WEB_SEARCH_TYPES = [
  "web_search",
  "web_search_2025_08_26",
  "web_search_preview",
  "web_search_preview_2025_03_11",
] as const;

const toolFilter = z.object({ tool_names: z.array(z.string()).nullish(), read_only: z.boolean().nullish() });
const mcpTool = z.object({
  type: z.literal("mcp"),
  server_label: name,
  server_url: z.string().nullish(),
  server_description: z.string().nullish(),
  allowed_tools: z.union([z.array(z.string()), toolFilter]).nullish(),
  require_approval: z
    .union([
      z.string().pipe(z.enum(["always", "never"])),
      z.object({ always: toolFilter.nullish(), never: toolFilter.nullish() }),
    ])
    .nullish(),
  headers: unsupported(NO_CREDENTIALS, {}),
  authorization: unsupported(NO_CREDENTIALS),
  connector_id: unsupported("use a server of the configuration"),
});

export const TOOL = orOtherTool(
  new RegExp(`^(?:function|custom|namespace|code_interpreter|mcp|${WEB_SEARCH_TYPES.join("|")})$`),
  z.discriminatedUnion("type", [
    functionTool,
    customTool,
    z.object({
      type: z.literal("namespace"),
      name,
      description: z.string().nullish(),
      tools: z.array(z.discriminatedUnion("type", [functionTool, customTool], only("function or custom"))),
    }),
    z.object({ type: z.literal("code_interpreter"), container: container.nullish() }),
    z.object({
      type: z.enum(WEB_SEARCH_TYPES),
      filters: z.object({ allowed_domains: domains }).nullish(),
      external_web_access: z.boolean().nullish(),
    }),
    mcpTool,
  ]),
);

export type ServedTool = Exclude<z.output<typeof TOOL>, { type: "other" }>;
export type ToolFilter = z.output<typeof toolFilter>;
