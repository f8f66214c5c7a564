import type { CallDialect } from "./dialect.ts";

/** For a model of no known family. It is told in plain words how to call a tool, and may or may not manage. */
export const DESCRIBED: CallDialect = {
  isTrained: false,
  brackets: ["", ""],
  declare: (tools) => ({
    system: [
      "These tools are available:",
      ...tools.map((tool) => JSON.stringify(tool)),
      'To use one, write <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call> and wait for its result.',
    ].join("\n"),
  }),
  writeCall: (call, said) => ({
    role: "assistant",
    content: `${said}\n<tool_call>\n${JSON.stringify(call)}\n</tool_call>`.trimStart(),
  }),
  writeResult: (_name, text) => ({ role: "user", content: `<tool_response>\n${text}\n</tool_response>` }),
};
