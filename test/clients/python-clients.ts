/** The Python clients. Each has a script in python/, which prints its answer and usage as JSON. */
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { installPython } from "./install.ts";
import { compactAfter, overflowContext, readNote } from "./tasks.ts";

const SCRIPTS = fileURLToPath(new URL("python", import.meta.url));

const QUIET = {
  DO_NOT_TRACK: "1",
  OTEL_SDK_DISABLED: "true",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  // LiteLLM would download its prices when it is imported.
  LITELLM_LOCAL_MODEL_COST_MAP: "True",
};

const install = () => installPython(join(SCRIPTS, "requirements.txt"));
const readsFile = () => readNote("read_file", (path) => ({ path }));

const pythonClient = (name, mode, task = readsFile()) => ({
  name,
  mode,
  tasks: [task],
  install,
  prepare: ({ installed, url, question }) => ({
    command: [join(installed, "bin", "python"), join(SCRIPTS, `with_${name.replaceAll("-", "_")}.py`), url, mode],
    env: QUIET,
    stdin: question,
  }),
  read: (stdout) => JSON.parse(stdout.trim().split("\n").at(-1)),
});

export const PYTHON_CLIENTS = [
  pythonClient("anthropic", "tool runner"),
  pythonClient("anthropic", "compaction", compactAfter(readsFile())),
  ...["openai", "pydantic-ai", "langchain-openai"].flatMap((name) => [
    pythonClient(name, "chat"),
    pythonClient(name, "responses"),
  ]),
  pythonClient("openai-agents", "responses"),
  pythonClient("litellm", "chat"),
  pythonClient("litellm", "router", overflowContext()),
];
