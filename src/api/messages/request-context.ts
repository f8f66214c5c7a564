/** The fields with which a request has the server shorten its history. */
import { z } from "zod";
import { only } from "../run/decode/fields.ts";

const count = z.int().min(0);
const inputTokens = z.object({ type: z.literal("input_tokens"), value: count });
const toolUses = z.object({ type: z.literal("tool_uses"), value: count });

const instructions = z
  .string()
  .nullish()
  .transform((text) => (text?.trim() ? text : undefined));

const clearToolUses = z.object({
  type: z.literal("clear_tool_uses_20250919"),
  trigger: z.discriminatedUnion("type", [inputTokens, toolUses]).nullish(),
  keep: toolUses.nullish(),
  clear_at_least: inputTokens.nullish(),
  clear_tool_inputs: z.union([z.boolean(), z.array(z.string())]).nullish(),
  exclude_tools: z.array(z.string()).nullish(),
});

const clearThinking = z.object({
  type: z.literal("clear_thinking_20251015"),
  keep: z
    .union([
      z.literal("all").transform(() => Infinity),
      z.object({ type: z.literal("all") }).transform(() => Infinity),
      z.object({ type: z.literal("thinking_turns"), value: count }).transform(({ value }) => value),
    ])
    .nullish(),
});

const compact = z.object({
  type: z.literal("compact_20260112"),
  trigger: inputTokens.extend({ value: count.min(1) }).nullish(),
  instructions,
  pause_after_compaction: z.boolean().nullish(),
});

/** Each edit may cost a count of the whole prompt. */
const MAX_EDITS: number = 8;

const edit = z.discriminatedUnion(
  "type",
  [clearToolUses, clearThinking, compact],
  only("clear_tool_uses_20250919, clear_thinking_20251015 or compact_20260112"),
);

export const CONTEXT_FIELDS = z.object({
  context_management: z.object({ edits: z.array(edit).max(MAX_EDITS).nullish() }).nullish(),
  compaction: z.object({ type: z.literal("summarize"), instructions }).nullish(),
});

export type ContextFields = z.output<typeof CONTEXT_FIELDS>;
export type ClearToolUses = z.output<typeof clearToolUses>;
export type ClearThinking = z.output<typeof clearThinking>;
