/** The tools of a request to `POST /v1/responses`. */
import { z } from "zod";
import { domains, FUNCTION, GRAMMAR, NO_CREDENTIALS } from "../run/decode/common-fields.ts";
import { jsonObject, name, only, orOtherTool, unsupported } from "../run/decode/fields.ts";
import { USER_LOCATION } from "../run/decode/hints.ts";
import { identifier } from "./input.ts";

const callers = {
  allowed_callers: z
    .array(z.string())
    .refine((given) => given.includes("direct"), 'not supported without "direct"; the model calls every tool itself')
    .nullish(),
};
const deferrable = { ...callers, defer_loading: z.boolean().nullish() };

const functionTool = FUNCTION.extend({
  type: z.literal("function"),
  ...deferrable,
  output_schema: jsonObject.nullish(),
});
const customTool = z.object({
  type: z.literal("custom"),
  ...deferrable,
  name,
  description: z.string().nullish(),
  format: z
    .discriminatedUnion("type", [z.object({ type: z.literal("text") }), GRAMMAR.extend({ type: z.literal("grammar") })])
    .nullish(),
});

const newContainer = {
  file_ids: z.array(z.string()).optional(),
  network_policy: unsupported("a container has no network", { type: "disabled" }),
  skills: unsupported("attach the skill's files", []),
};
const container = z.union([identifier, z.object({ type: z.literal("auto").default("auto"), ...newContainer })]);

const skill = z.object({ name: z.string(), description: z.string(), path: z.string() });
const environment = z.discriminatedUnion("type", [
  z.object({ type: z.literal("local"), skills: z.array(skill).nullish() }),
  z.object({ type: z.literal("container_auto"), ...newContainer }),
  z.object({ type: z.literal("container_reference"), container_id: identifier }),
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
  ...deferrable,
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
  new RegExp(
    `^(?:function|custom|namespace|code_interpreter|shell|local_shell|apply_patch|tool_search|mcp|${WEB_SEARCH_TYPES.join("|")})$`,
  ),
  z.discriminatedUnion("type", [
    functionTool,
    customTool,
    z.object({
      type: z.literal("namespace"),
      name,
      description: z.string().nullish(),
      tools: z.array(z.discriminatedUnion("type", [functionTool, customTool], only("function or custom"))),
    }),
    z.object({ type: z.literal("code_interpreter"), container: container.nullish(), ...callers }),
    z.object({ type: z.literal("shell"), environment: environment.nullish(), ...callers }),
    z.object({ type: z.literal("local_shell") }),
    z.object({ type: z.literal("apply_patch"), ...callers }),
    z.object({
      type: z.literal("tool_search"),
      execution: z.enum(["server", "client"]).nullish(),
      description: z.string().nullish(),
      parameters: jsonObject.nullish(),
    }),
    z.object({
      type: z.enum(WEB_SEARCH_TYPES),
      filters: z.object({ allowed_domains: domains, blocked_domains: domains }).nullish(),
      user_location: USER_LOCATION,
      external_web_access: z.boolean().nullish(),
    }),
    mcpTool,
  ]),
);

export type ServedTool = Exclude<z.output<typeof TOOL>, { type: "other" }>;
export type ToolFilter = z.output<typeof toolFilter>;

export const isHostedShell = (tool: ServedTool): boolean =>
  tool.type === "shell" && (tool.environment?.type ?? "local") !== "local";
