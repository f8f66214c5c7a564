/** How each command-line client is set up, and how to read what it prints. docs/clients.md shows the same set-up. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installNpm } from "./install.ts";
import { CONTEXT_TOKENS, MODEL } from "./model.ts";
import { pastePicture, patchNote, readNote, readPicture } from "./tasks.ts";

const parseLines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const runScript = (installed, script, ...args) => [process.execPath, join(installed, "node_modules", script), ...args];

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
  name: "codex",
  tasks: [readNote("exec_command", (file) => ({ cmd: `cat ${file}` })), patchNote()],
  install: () => installNpm("@openai/codex@0.177.3"),
  prepare({ installed, url, home, question }) {
    mkdirSync(join(home, ".codex"));
    writeFileSync(join(home, ".codex", "config.toml"), codexConfig(url));
    const args = ["exec", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write", question];
    return { command: runScript(installed, "@openai/codex/bin/codex.js", ...args), env: { HARMONY_API_KEY: "unused" } };
  },
  read(stdout) {
    const events = parseLines(stdout);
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
  name: "claude-code",
  tasks: [readNote("Bash", (file) => ({ command: `cat ${file}` })), readPicture(), pastePicture()],
  install: () => installNpm("@anthropic-ai/claude-code@2.1.358"),
  prepare: ({ installed, url, question }) => ({
    command: [
      // The package's own launcher for an install that ran no scripts.
      ...runScript(installed, "@anthropic-ai/claude-code/cli-wrapper.cjs"),
      ...["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"],
      ...["--allowedTools", "Bash(cat:*)"],
    ],
    stdin: `${JSON.stringify({ type: "user", message: { role: "user", content: question } })}\n`,
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "unused",
      CLAUDE_CODE_MAX_CONTEXT_TOKENS: String(CONTEXT_TOKENS),
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_ERROR_REPORTING: "1",
      DISABLE_AUTOUPDATER: "1",
    },
  }),
  read(stdout) {
    const { result, usage } = parseLines(stdout).findLast(({ type }) => type === "result");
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

export const COMMAND_LINE_CLIENTS = [codex, claudeCode];
