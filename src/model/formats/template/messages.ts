/** A conversation as the `messages` and `tools` that chat templates expect. */
import type { JsonObject } from "../../../../harmony/message.ts";
import { parseJson } from "../../../parse-json.ts";
import { mergeTurns, schemaInstruction, textProperty, toFunctionTool } from "../../as-functions.ts";
import { type Conversation, flatName, isPython, listCallees, type Turn } from "../../conversation.ts";
import type { CallDialect } from "./dialects.ts";

interface TemplateInput {
  readonly messages: readonly JsonObject[];
  readonly tools?: readonly JsonObject[];
}

export function templateInput(conversation: Conversation, dialect: CallDialect): TemplateInput {
  const { instructions, responseFormat, turns } = conversation;
  const callees = listCallees(conversation);
  const functions = [...callees.filter(isPython), ...callees.filter((callee) => !isPython(callee))]
    .map(toFunctionTool)
    .map(({ name, description = "", parameters = {} }) => ({ name, description, parameters }));
  const declared = functions.length === 0 ? {} : dialect.declare(functions);
  const system = [instructions, responseFormat && schemaInstruction(responseFormat), declared.system].filter(
    (part) => part !== undefined,
  );

  const messages: JsonObject[] = system.length === 0 ? [] : [{ role: "system", content: system.join("\n\n") }];
  for (const { turn, reasoning, content = "" } of mergeTurns(turns)) {
    const message = toChatMessage(turn, content, dialect);
    messages.push(reasoning === undefined ? message : { reasoning_content: reasoning, ...message });
  }
  return { messages, tools: declared.tools };
}

function toChatMessage(turn: Turn, said: string, dialect: CallDialect): JsonObject {
  switch (turn.kind) {
    case "user":
      return { role: "user", content: turn.text };
    case "developer":
      return { role: "system", content: turn.text };
    case "assistant":
      return { role: "assistant", content: said };
    case "result":
      return dialect.writeResult(flatName(turn.callee), turn.text);
    case "call": {
      const property = textProperty(turn.callee);
      const values = property === undefined ? (parseJson(turn.text) ?? turn.text) : { [property]: turn.text };
      return dialect.writeCall({ name: flatName(turn.callee), arguments: values }, said);
    }
  }
}
