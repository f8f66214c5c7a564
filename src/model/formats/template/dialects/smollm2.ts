import type { FunctionTool, JsonObject } from "../../../../../harmony/message.ts";
import type { CallDialect } from "./dialect.ts";

/** The browser's own descriptions are written for gpt-oss. Given those, this model calls `find` before `open`. */
const DESCRIPTIONS: ReadonlyMap<string, string> = new Map([
  ["browser.search", "Looks up facts, to answer a question. Always use this one first."],
  ["browser.open", "Only after browser.search: opens one of its results."],
  ["browser.find", "Only after browser.open: jumps to a word in the open page."],
]);

const declaration = (tool: Required<FunctionTool>): JsonObject => ({
  type: "function",
  function: { ...tool, description: DESCRIPTIONS.get(tool.name) ?? tool.description },
});

/**
 * SmolLM2-1.7B-Instruct was trained to write a JSON list of calls, and never saw a result. Given a result in tags it
 * repeats the call, so results are written as a user's message.
 */
export const SMOLLM2: CallDialect = {
  isTrained: true,
  brackets: ["[", "]"],
  declare: (tools) => ({
    system: [
      "You can call functions to answer the user's question. These are your tools:",
      `<tools>${JSON.stringify(tools.map(declaration))}</tools>`,
      "To call one, reply in exactly this form, with no other text:",
      '<tool_call>[{"name": "function_name", "arguments": {"argument": "value"}}]</tool_call>',
      "If the user only wants to talk, call nothing, and reply in plain words.",
    ].join("\n"),
  }),
  writeCall: (call, said) => ({
    role: "assistant",
    content: `${said}\n<tool_call>[${JSON.stringify(call)}]</tool_call>`.trimStart(),
  }),
  writeResult: (_name, text) => ({
    role: "user",
    content: `The result of that call is: ${text}\nUse it to answer my question in one sentence.`,
  }),
};
