/** Why the runtime may disable a run's tools and force its final answer, and what it tells the model. */

export type RepetitionKind = "repeated_mistake" | "repeated_call" | "repeated_reasoning";

/** These values appear in a reply's `answer_forced` and in the ledger's `repairs`. */
export type ForcingCause = "max_tool_calls" | "max_rounds" | "context_full" | "reasoning_budget" | RepetitionKind;

const PROBLEMS: Readonly<Record<ForcingCause, string>> = {
  max_tool_calls: "You have reached the limit on tool calls.",
  max_rounds: "You have reached the limit on steps.",
  context_full: "The context is nearly full.",
  reasoning_budget: "Your budget for reasoning is spent.",
  repeated_mistake: "You keep making the same mistake.",
  repeated_call: "You keep making the same calls, and getting the same results.",
  repeated_reasoning: "You keep repeating the same reasoning.",
};

export const warningNote = (circle: RepetitionKind): string =>
  `${PROBLEMS[circle]} Try something different, or answer with what you have.`;

export const answerNote = (cause: ForcingCause): string =>
  `${PROBLEMS[cause]} Call no more tools. Give your final answer now, with what you have.`;

export const callNote = (cause: ForcingCause): string => `${PROBLEMS[cause]} Make your tool call now.`;

/** Enough for a long answer, and a small part of gpt-oss's context. */
const MAX_ANSWER_TOKENS: number = 4096;
const ANSWER_SHARE: number = 1 / 4;

/** How many of the tokens left after a run's first prompt are reserved for its answer. */
export const answerReserve = (roomTokens: number): number =>
  Math.min(Math.floor(roomTokens * ANSWER_SHARE), MAX_ANSWER_TOKENS);
