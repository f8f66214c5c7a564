/** An entry of a request's `tools`. */
import { z } from "zod";
import { domains } from "../run/decode/common-fields.ts";
import { jsonObject, name, orOtherTool, unsupported } from "../run/decode/fields.ts";
import { USER_LOCATION } from "../run/decode/hints.ts";

/** About how much of a page the browser shows at once. */
const PAGE_VIEW_TOKENS: number = 1024;

const common = z.object({
  name: z.string().nullish(),
  defer_loading: z.boolean().nullish(),
  allowed_callers: z
    .array(z.string())
    .refine((callers) => callers.includes("direct"), 'code cannot call tools here; include "direct"')
    .nullish(),
});

const anySource = unsupported("the model may open any address in the allowed domains", { type: "all" });
const mcpConfig = z.object({ enabled: z.boolean().nullish(), defer_loading: z.boolean().nullish() });

export const MESSAGES_TOOL = orOtherTool(
  /^(?:custom|mcp_toolset|(?:code_execution|web_search|web_fetch)_\d+)$/,
  z.union([
    common.extend({
      type: z.literal("custom").nullish(),
      name,
      description: z.string().nullish(),
      input_schema: jsonObject,
      input_examples: z.array(jsonObject).nullish(),
      strict: z.boolean().nullish(),
    }),
    common.extend({ type: z.templateLiteral(["code_execution_", z.int()]) }),
    common.extend({
      type: z.templateLiteral([z.enum(["web_search_", "web_fetch_"]), z.int()]),
      allowed_domains: domains,
      blocked_domains: domains,
      max_uses: z.int().min(0).nullish(),
      user_location: USER_LOCATION,
      max_content_tokens: z
        .int()
        .min(PAGE_VIEW_TOKENS, `a page is shown about ${PAGE_VIEW_TOKENS} tokens at a time; allow at least that`)
        .nullish(),
      url_sources: z
        .object({ user_input: anySource, client_tool_results: anySource, server_tool_results: anySource })
        .nullish(),
    }),
    z.object({
      type: z.literal("mcp_toolset"),
      mcp_server_name: name,
      default_config: mcpConfig.nullish(),
      configs: z.record(z.string(), mcpConfig).nullish(),
      tools: z.array(z.object({ name: z.string() })).nullish(),
    }),
  ]),
);

export type DeclaredTool = z.output<typeof MESSAGES_TOOL>;
