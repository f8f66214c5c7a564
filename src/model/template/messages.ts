/** A conversation as the `messages` and `tools` that chat templates expect. */
import type { JsonObject } from "../../../harmony/message.ts";
import { parseJson } from "../../parse-json.ts";
import { folded, functionOf, schemaInstruction, textPropertyOf } from "../as-functions.ts";
import { type Conversation, calleesOf, flatNameOf, isPython, type Turn } from "../conversation.ts";

export interface TemplateInput {
  readonly messages: readonly JsonObject[];
  readonly tools?: readonly JsonObject[];
}

/** With `knowsTools` false, tools, calls and results are written into the text of ordinary messages. */
export function templateInput(conversation: Conversation, knowsTools: boolean): TemplateInput {
  const { instructions, responseFormat, turns } = conversation;
  const callees = calleesOf(conversation);
  const tools = [...callees.filter(isPython), ...callees.filter((callee) => !isPython(callee))]
    .map(functionOf)
    .map(({ name, description = "", parameters = {} }) => ({
      type: "function",
      function: { name, description, parameters },
    }));
  const system = [
    instructions,
    responseFormat && schemaInstruction(responseFormat),
    !knowsTools && tools.length > 0 && describeTools(tools),
  ].filter((part) => typeof part === "string");

  const messages: JsonObject[] = system.length === 0 ? [] : [{ role: "system", content: system.join("\n\n") }];
  for (const { turn, reasoning, content = "" } of folded(turns)) {
    const message = messageOf(turn, content, knowsTools);
    messages.push(reasoning === undefined ? message : { reasoning_content: reasoning, ...message });
  }
  return { messages, tools: knowsTools && tools.length > 0 ? tools : undefined };
}

function messageOf(turn: Turn, said: string, knowsTools: boolean): JsonObject {
  switch (turn.kind) {
    case "user":
      return { role: "user", content: turn.text };
    case "developer":
      return { role: "system", content: turn.text };
    case "assistant":
      return { role: "assistant", content: said };
    case "result":
      return knowsTools
        ? { role: "tool", name: flatNameOf(turn.callee), content: turn.text }
        : { role: "user", content: `<tool_response>\n${turn.text}\n</tool_response>` };
    case "call": {
      const property = textPropertyOf(turn.callee);
      const values = property === undefined ? (parseJson(turn.text) ?? turn.text) : { [property]: turn.text };
      const call = { name: flatNameOf(turn.callee), arguments: values };
      return knowsTools
        ? { role: "assistant", content: said, tool_calls: [{ type: "function", function: call }] }
        : { role: "assistant", content: `${said}\n<tool_call>\n${JSON.stringify(call)}\n</tool_call>`.trimStart() };
    }
  }
}

const describeTools = (tools: readonly JsonObject[]): string =>
  [
    "These tools are available:",
    ...tools.map((tool) => JSON.stringify(tool.function)),
    'To use one, write <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call> and wait for its result.',
  ].join("\n");
