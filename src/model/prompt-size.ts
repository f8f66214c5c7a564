/** Rendering holds the event loop, so what could never fit a context is refused before it is rendered. */
import { RuntimeError } from "../errors.ts";
import { weighJson } from "../parse-json.ts";
import { dropFinishedReasoning } from "./context/steps.ts";
import type { Conversation } from "./conversation.ts";

/** Rendering more would hold the event loop too long. Even terse tools that reach these fill half of 131,072 tokens. */
const TOOL_LIMITS = { values: 30_000, objects: 6000, characters: 2 ** 20 } as const;
/** No format spends fewer on a message. */
const LEAST_TOKENS_PER_MESSAGE: number = 4;
/** This many are always rendered, so that a refusal or a count can be exact. */
const FEW_MESSAGES: number = 10_000;
/** Rendering this many values of a schema takes as long as one message. */
const VALUES_PER_MESSAGE: number = 2;

const tooLong = (problem: string, remedy: string, param: string): RuntimeError =>
  new RuntimeError({ code: "context_length_exceeded", param, problem, remedy });

/** Returns the work of rendering the tools and the response format, as a number of messages. */
export function checkToolSize({ functions, hosted = [], namespaces, responseFormat }: Conversation): number {
  const declared = [...functions, ...hosted].map(({ description, parameters }) => [description, parameters]);
  const shown = [declared, [...(namespaces?.values() ?? [])], responseFormat?.description, responseFormat?.schema];
  const weight = weighJson(shown, TOOL_LIMITS.values);
  const unit = (["values", "objects", "characters"] as const).find((it) => weight[it] > TOOL_LIMITS[it]);
  if (unit === undefined) return weight.values / VALUES_PER_MESSAGE;
  const problem = `As JSON, the tools and the response format have more than ${TOOL_LIMITS[unit]} ${unit}.`;
  throw tooLong(problem, "Declare fewer or smaller ones.", "tools");
}

export function hasTooManyMessages({ turns }: Conversation, contextTokens: number): boolean {
  const most = Math.max(contextTokens / LEAST_TOKENS_PER_MESSAGE, FEW_MESSAGES);
  return turns.length > most && dropFinishedReasoning(turns).length > most;
}

export function checkMessageCount(conversation: Conversation, contextTokens: number): void {
  if (!hasTooManyMessages(conversation, contextTokens)) return;
  const problem = `The prompt has ${conversation.turns.length} messages, which no context of ${contextTokens} tokens holds.`;
  throw tooLong(problem, "Shorten the input.", "input");
}
