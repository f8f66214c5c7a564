import { isJsonObject, type Json } from "../../../../harmony/message.ts";
import { parseJson } from "../../../parse-json.ts";
import { unwrapInput } from "../../as-functions.ts";
import { findCallee, flatName, listCallees, type Toolbox, toRecipient } from "../../conversation.ts";

export interface WrittenCall {
  readonly recipient: string;
  readonly input: string;
}

/** One call, alone or as a list of one. */
const USUAL_SHAPE: RegExp = /^(?:\[\s*)?\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"arguments"\s*:(.*)\}(?:\s*\])?$/s;

/** Reads what stands between the tags: one call, or a list of any number. Undefined if it is neither. */
export function readCalls(body: string, toolbox: Toolbox): WrittenCall[] | undefined {
  const parsed = parseJson(body) as Json | undefined;
  const written: readonly (Json | undefined)[] = Array.isArray(parsed) ? parsed : [parsed];
  const calls = written.map((call) => readCall(call, body, toolbox));
  return calls.every((call) => call !== undefined) ? calls : undefined;
}

function readCall(call: Json | undefined, body: string, toolbox: Toolbox): WrittenCall | undefined {
  if (!isJsonObject(call) || typeof call.name !== "string") return undefined;
  const { name, arguments: given = {} } = call;
  // Some models put the arguments in a string. Under a schema, a string is just what the schema asked for.
  const isStrict = toolbox.functions.some((tool) => flatName(tool) === name && tool.rule?.kind === "json");
  const json = typeof given === "string" && !isStrict ? given : (argumentsAsWritten(body) ?? JSON.stringify(given));
  const named = listCallees(toolbox).findLast((tool) => flatName(tool) === name);
  const recipient = named ? toRecipient(named) : `functions.${name}`;
  return { recipient, input: unwrapInput(named ?? findCallee(recipient, toolbox), json) };
}

/** Keeps the model's own text, since parsing and serializing would round an integer above 2^53. */
function argumentsAsWritten(body: string): string | undefined {
  const written = USUAL_SHAPE.exec(body)?.[1]?.trim();
  return written !== undefined && parseJson(written) !== undefined ? written : undefined;
}
