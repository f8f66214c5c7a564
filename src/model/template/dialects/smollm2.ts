import type { CallDialect } from "./dialect.ts";

/**
 * SmolLM2-1.7B-Instruct was trained to write a JSON list of calls, and never saw a result. Given one in tags it makes
 * the call again, so a result is put as a request from the user.
 */
export const SMOLLM2: CallDialect = {
  isTrained: true,
  brackets: ["[", "]"],
  declare: (tools) => ({
    system: [
      "You can call functions to answer the user's question. These are your tools:",
      `<tools>${JSON.stringify(tools.map((tool) => ({ type: "function", function: tool })))}</tools>`,
      "To call one, reply in exactly this form, with no other text:",
      '<tool_call>[{"name": "function_name", "arguments": {"argument": "value"}}]</tool_call>',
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
