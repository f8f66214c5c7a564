import { isJsonObject } from "../../../harmony/message.ts";
import { parseJson } from "../../parse-json.ts";
import { inputOf } from "../as-functions.ts";
import { calleesOf, flatNameOf, recipientOf, type Toolbox } from "../conversation.ts";

const USUAL_SHAPE: RegExp = /^\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"arguments"\s*:(.*)\}$/s;

/** Reads what stands between the tags of a call. One that cannot be read goes to no tool, so that the model is told. */
export function readCall(body: string, toolbox: Toolbox): { recipient: string; input: string } {
  const call = parseJson(body);
  if (!isJsonObject(call) || typeof call.name !== "string") return { recipient: "tool_call", input: body };
  const { name, arguments: given = {} } = call;
  // Some models put the arguments in a string. Under a schema, a string is just what the schema asked for.
  const isStrict = toolbox.functions.some((tool) => flatNameOf(tool) === name && tool.rule?.kind === "json");
  const json = typeof given === "string" && !isStrict ? given : (argumentsAsWritten(body) ?? JSON.stringify(given));
  const callee = calleesOf(toolbox).findLast((tool) => flatNameOf(tool) === name);
  return { recipient: callee ? recipientOf(callee) : `functions.${name}`, input: inputOf(callee, json) };
}

/** Writing them out again would round an integer above 2^53. */
function argumentsAsWritten(body: string): string | undefined {
  const written = USUAL_SHAPE.exec(body)?.[1]?.trim();
  return written !== undefined && parseJson(written) !== undefined ? written : undefined;
}
