/**
 * The fixed prompt strings of the Harmony format, as defined by openai/harmony (Apache-2.0; see NOTICE).
 * gpt-oss was trained on them, so they must not be reworded.
 */
import type { BuiltinTool, Namespace } from "./message.ts";

export const IDENTITY: string = "You are ChatGPT, a large language model trained by OpenAI.";
export const KNOWLEDGE_CUTOFF: string = "2024-06";
export const validChannels = (channels: readonly string[]): string =>
  `# Valid channels: ${channels.join(", ")}. Channel must be included for every message.`;
export const FUNCTIONS_CHANNEL: string = "Calls to these tools must go to the commentary channel: 'functions'.";

export const SYSTEM_LABELS = { cutoff: "Knowledge cutoff: ", date: "Current date: ", effort: "Reasoning: " } as const;
export const HEADINGS = { instructions: "# Instructions", tools: "# Tools", formats: "# Response Formats" } as const;

const python: Namespace = {
  name: "python",
  description: [
    "Use this tool to execute Python code in your chain of thought. The code will not be shown to the user. This tool should be used for internal reasoning, but not for code that is intended to be visible to the user (e.g. when creating plots, tables, or files).",
    "When you send a message containing Python code to python, it will be executed in a stateful Jupyter notebook environment. python will respond with the output of the execution or time out after 120.0 seconds. The drive at '/mnt/data' can be used to save and persist user files. Internet access for this session is UNKNOWN. Depends on the cluster.",
  ].join("\n\n"),
  tools: [],
};

const browser: Namespace = {
  name: "browser",
  description: [
    "Tool for browsing.",
    "The `cursor` appears in brackets before each browsing display: `[{cursor}]`.",
    "Cite information from the tool using the following format:",
    "`【{cursor}†L{line_start}(-L{line_end})?】`, for example: `【6†L9-L11】` or `【8†L3】`.",
    "Do not quote more than 10 words directly from the tool output.",
    "sources=web (default: web)",
  ].join("\n"),
  tools: [
    {
      name: "search",
      description: "Searches for information related to `query` and displays `topn` results.",
      parameters: {
        type: "object",
        properties: { query: { type: "string" }, topn: { type: "number", default: 10 }, source: { type: "string" } },
        required: ["query"],
      },
    },
    {
      name: "open",
      description: [
        "Opens the link `id` from the page indicated by `cursor` starting at line number `loc`, showing `num_lines` lines.",
        "Valid link ids are displayed with the formatting: `【{id}†.*】`.",
        "If `cursor` is not provided, the most recent page is implied.",
        "If `id` is a string, it is treated as a fully qualified URL associated with `source`.",
        "If `loc` is not provided, the viewport will be positioned at the beginning of the document or centered on the most relevant passage, if available.",
        "Use this function without `id` to scroll to a new location of an opened page.",
      ].join("\n"),
      parameters: {
        type: "object",
        properties: {
          id: { type: ["number", "string"], default: -1 },
          cursor: { type: "number", default: -1 },
          loc: { type: "number", default: -1 },
          num_lines: { type: "number", default: -1 },
          view_source: { type: "boolean", default: false },
          source: { type: "string" },
        },
      },
    },
    {
      name: "find",
      description: "Finds exact matches of `pattern` in the current page, or the page given by `cursor`.",
      parameters: {
        type: "object",
        properties: { pattern: { type: "string" }, cursor: { type: "number", default: -1 } },
        required: ["pattern"],
      },
    },
  ],
};

export const BUILTIN_NAMESPACES: Readonly<Record<BuiltinTool, Namespace>> = { browser, python };

export const isBuiltinTool = (name: string): name is BuiltinTool => Object.hasOwn(BUILTIN_NAMESPACES, name);
