/** When an SDK gains a request field, this fails until someone has decided whether that changes the result. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CHAT_REQUEST } from "../../src/api/chat/request.ts";
import { MESSAGES_REQUEST } from "../../src/api/messages/request.ts";

function listUnreadFields(file, type, schema) {
  const source = readFileSync(new URL(`../../node_modules/${file}`, import.meta.url), "utf8");
  const [body] = source.match(new RegExp(`^export interface ${type} \\{$.*?^\\}`, "ms"));
  return [...body.matchAll(/^ {4}(\w+)\??:/gm)].map(([, name]) => name).filter((name) => !(name in schema.shape));
}

test("Messages ignores only fields about caching, speed, Anthropic's refusals and headers", () => {
  const file = "@anthropic-ai/sdk/resources/beta/messages/messages.d.ts";
  expect(listUnreadFields(file, "MessageCreateParamsBase", MESSAGES_REQUEST)).toEqual([
    ...["cache_control", "diagnostics", "fallback_credit_token", "fallbacks"],
    ...["server_timeout_minutes", "service_tier", "speed"],
    ...["betas", "user_profile_id", "workspace_id"],
  ]);
});

test("Chat Completions ignores only fields about caching and speed", () => {
  const file = "openai/resources/chat/completions/completions.d.ts";
  expect(listUnreadFields(file, "ChatCompletionCreateParamsBase", CHAT_REQUEST)).toEqual([
    ...["prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"],
  ]);
});
