import type { FunctionTool, Json, JsonObject } from "../../../../../harmony/message.ts";

export interface FunctionCall extends JsonObject {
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
