/** How each command-line client is set up, and how to read what it prints. docs/clients.md shows the same set-up. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const MODEL = "gpt-oss-20b";
export const CONTEXT_TOKENS = 131_072;

const codexConfig = (url) => `
model = "${MODEL}"
model_provider = "runtime"
model_context_window = ${CONTEXT_TOKENS}
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.runtime]
name = "harmony-runtime"
base_url = "${url}/v1"
wire_api = "responses"
env_key = "HARMONY_API_KEY"
stream_idle_timeout_ms = 1800000
`;

const codex = {
  name: "Codex",
  npmPackage: "@openai/codex@0.177.3",
  script: "@openai/codex/bin/codex.js",
  callThatReads: (file) => ({ tool: "exec_command", input: { cmd: `cat ${file}` } }),
  prepare({ url, home, question }) {
    mkdirSync(join(home, ".codex"));
    writeFileSync(join(home, ".codex", "config.toml"), codexConfig(url));
    return { args: ["exec", "--json", "--skip-git-repo-check", question], env: { HARMONY_API_KEY: "unused" } };
  },
  read(stdout) {
    const events = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const { usage } = events.find(({ type }) => type === "turn.completed");
    return {
      answer: events.findLast(({ item }) => item?.type === "agent_message")?.item.text,
      usage: {
        input: usage.input_tokens,
        cached: usage.cached_input_tokens,
        output: usage.output_tokens,
        reasoning: usage.reasoning_output_tokens,
      },
    };
  },
};

const claudeCode = {
  name: "Claude Code",
  npmPackage: "@anthropic-ai/claude-code@2.1.358",
  // The package's own launcher for an install that ran no scripts.
  script: "@anthropic-ai/claude-code/cli-wrapper.cjs",
  callThatReads: (file) => ({ tool: "Bash", input: { command: `cat ${file}` } }),
  prepare: ({ url, question }) => ({
    args: ["--print", question, "--output-format", "json", "--allowedTools", "Bash(cat:*)"],
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "unused",
      ANTHROPIC_MODEL: MODEL,
      ANTHROPIC_DEFAULT_HAIKU_MODEL: MODEL,
      ANTHROPIC_DEFAULT_SONNET_MODEL: MODEL,
      ANTHROPIC_DEFAULT_OPUS_MODEL: MODEL,
      CLAUDE_CODE_MAX_CONTEXT_TOKENS: String(CONTEXT_TOKENS),
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_ERROR_REPORTING: "1",
      DISABLE_AUTOUPDATER: "1",
    },
  }),
  read(stdout) {
    const { result, usage } = JSON.parse(stdout);
    return {
      answer: result,
      usage: {
        input: usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        cached: usage.cache_read_input_tokens,
        output: usage.output_tokens,
        reasoning: usage.output_tokens_details?.thinking_tokens,
      },
    };
  },
};

export const CLIENTS = [codex, claudeCode];
