/** A conversation where every tool is a function that takes JSON, as chat templates and chat upstreams both want it. */
import { PATCH_FUNCTION } from "../../harmony/coding-strings.ts";
import { type FunctionTool, isJsonObject, type JsonObject, type ResponseFormat } from "../../harmony/message.ts";
import { parseJson } from "../parse-json.ts";
import { PATCH_GUIDE } from "./coding/patches.ts";
import { type Callee, flatName, isPython, type Turn, takesJson } from "./conversation.ts";

const PYTHON: FunctionTool = {
  name: "python",
  description: "Runs Python code and returns what it prints. Variables are kept between calls.",
  parameters: { type: "object", properties: { code: { type: "string" } }, required: ["code"] },
};

const PATCH_INPUT: JsonObject = { type: "object", properties: { patch: { type: "string" } }, required: ["patch"] };
const TEXT_INPUT: JsonObject = { type: "object", properties: { input: { type: "string" } }, required: ["input"] };

/** The JSON property that carries the input of a tool that takes text. Undefined for a tool that takes JSON. */
export const textProperty = (callee: Callee): string | undefined =>
  takesJson(callee) ? undefined : callee.kind === "builtin" ? "code" : "input";

/** Unwraps the input of a tool that takes text. Any other arguments are returned unchanged. */
export function unwrapInput(callee: Callee | undefined, json: string): string {
  const property = callee && textProperty(callee);
  if (property === undefined) return json;
  const values = parseJson(json);
  const text = isJsonObject(values) ? values[property] : undefined;
  return typeof text === "string" ? text : json;
}

export function toFunctionTool(callee: Callee & Omit<FunctionTool, "name">): FunctionTool {
  if (isPython(callee)) return PYTHON;
  // The trained declaration says nothing of the patch format, which only gpt-oss knows.
  if (callee.parameters === PATCH_FUNCTION.parameters)
    return { name: flatName(callee), description: PATCH_GUIDE, parameters: PATCH_INPUT };
  const parameters = callee.kind === "custom" ? TEXT_INPUT : callee.parameters;
  return { name: flatName(callee), description: callee.description, parameters };
}

export const schemaInstruction = ({ schema }: ResponseFormat): string =>
  `Reply with JSON that fits this schema:\n${JSON.stringify(schema)}`;

/** One chat message: its last turn, and the reasoning and text of the assistant turns that were merged into it. */
export interface MergedTurn {
  readonly turn: Turn;
  readonly reasoning?: string;
  readonly content?: string;
}

/** Merges consecutive assistant turns, up to and including a call, into one message. */
export function* mergeTurns(turns: readonly Turn[]): Generator<MergedTurn> {
  let draft: { reasoning?: string; content?: string } = {};
  for (const [index, turn] of turns.entries()) {
    if (turn.kind === "assistant") {
      const field = turn.channel === "analysis" ? "reasoning" : "content";
      draft[field] = draft[field] === undefined ? turn.text : `${draft[field]}\n\n${turn.text}`;
      const next = turns[index + 1]?.kind;
      if (next === "assistant" || next === "call") continue;
    }
    yield { turn, ...draft };
    draft = {};
  }
}
