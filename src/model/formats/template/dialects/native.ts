import type { CallDialect } from "./dialect.ts";

/** For a chat template that writes tools, calls and results itself, as Qwen's and Hermes' do. */
export const NATIVE: CallDialect = {
  isTrained: true,
  brackets: ["", ""],
  declare: (tools) => ({ tools: tools.map((tool) => ({ type: "function", function: { ...tool } })) }),
  writeCall: (call, said) => ({ role: "assistant", content: said, tool_calls: [{ type: "function", function: call }] }),
  writeResult: (name, text) => ({ role: "tool", name, content: text }),
};
