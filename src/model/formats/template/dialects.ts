import { randomUUID } from "node:crypto";
import type { FunctionTool, Json, JsonObject } from "../../../../harmony/message.ts";
import type { ModelConfig } from "../../../weights/model-files.ts";
import { type Conversation, NO_CONVERSATION, type Turn, toRecipient } from "../../conversation.ts";
import { readCalls } from "./read-calls.ts";

interface FunctionCall extends JsonObject {
  readonly name: string;
  readonly arguments: Json;
}

/**
 * How one family of models is told about tools, calls them, and gets their results. In every dialect, a call is JSON
 * between `<tool_call>` and `</tool_call>`.
 */
export interface CallDialect {
  /** The model was trained to use tools in this way. If not, they can only be described to it. */
  readonly isTrained: boolean;
  /** What stands before and after a call's JSON object, within the tags. */
  readonly brackets: readonly [open: string, close: string];
  /** Text for the system message, or the chat template's own `tools` variable. */
  declare(tools: readonly Required<FunctionTool>[]): {
    readonly system?: string;
    readonly tools?: readonly JsonObject[];
  };
  /** The chat message of an earlier call. `said` is the text that came before it. */
  writeCall(call: FunctionCall, said: string): JsonObject;
  writeResult(name: string, text: string): JsonObject;
}

/** For a chat template that writes tools, calls and results itself, as Qwen's and Hermes' do. */
const NATIVE: CallDialect = {
  isTrained: true,
  brackets: ["", ""],
  declare: (tools) => ({ tools: tools.map((tool) => ({ type: "function", function: { ...tool } })) }),
  writeCall: (call, said) => ({ role: "assistant", content: said, tool_calls: [{ type: "function", function: call }] }),
  writeResult: (name, text) => ({ role: "tool", name, content: text }),
};

/** For a model of no known family. It is told in plain words how to call a tool, and may or may not manage. */
const DESCRIBED: CallDialect = {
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
const SMOLLM2: CallDialect = {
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

type Render = (conversation: Conversation, dialect: CallDialect) => string;

/** The smaller sizes have the same template, and were not trained to call functions. */
const SMOLLM2_HIDDEN_SIZE: number = 2048;

/** Uses the model's files and not its name, so that copies and fine-tunes match too. Throws if `render` does. */
export function chooseDialect(chatTemplate: string, stated: ModelConfig | undefined, render: Render): CallDialect {
  if (declaresTools(render) && writesJsonCalls(render)) return NATIVE;
  if (chatTemplate.includes("named SmolLM") && stated?.hiddenSize === SMOLLM2_HIDDEN_SIZE) return SMOLLM2;
  return DESCRIBED;
}

const QUESTION: Turn = { kind: "user", text: "?" };

function declaresTools(render: Render): boolean {
  const name = randomUUID();
  const text = render({ ...NO_CONVERSATION, turns: [QUESTION], functions: [{ kind: "function", name }] }, NATIVE);
  return text.includes(name) && text.includes("<tool_call>");
}

/** Some templates put XML between the tags, and some leave calls out. Such a model's calls could not be parsed. */
function writesJsonCalls(render: Render): boolean {
  const callee = { kind: "function", name: "probe" } as const;
  const turns: Turn[] = [QUESTION, { kind: "call", callee, text: '{"a":"b"}' }, { kind: "result", callee, text: "." }];
  try {
    const text = render({ ...NO_CONVERSATION, functions: [callee], turns }, NATIVE);
    const body = /.*<tool_call>(.*?)<\/tool_call>/s.exec(text)?.[1] ?? "";
    return readCalls(body.trim(), NO_CONVERSATION)?.[0]?.recipient === toRecipient(callee);
  } catch {
    return false;
  }
}
