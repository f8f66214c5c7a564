/** Compaction: the prompts in which the model summarises a history, and the history that it then goes on from. */
import { RuntimeError } from "../../errors.ts";
import type { Conversation, Turn } from "../conversation.ts";
import type { LoadedModel } from "../round-source.ts";
import {
  clipMiddle,
  countWithin,
  dropFinishedReasoning,
  groupSteps,
  isInstruction,
  type KeptTurn,
  measureBytes,
  SUMMARY_LEAD,
} from "./steps.ts";
import { countBelow, keptFreeTokens } from "./truncation.ts";

const ASK_FOR_SUMMARY: string =
  "Summarise the conversation so far, for someone who must carry it on from your summary alone. " +
  "Give the task, every fact, name and number that has come up, what has been done, and what is left to do. " +
  "Call no tools, and write only the summary.";

/** Generous, since a summary is full of names and numbers. */
const TOKENS_PER_WORD: number = 2;
const USUAL_WORDS: number = 500;
/** Ordinary text has fewer bytes a token than this, so longer parts need not be counted. */
const MOST_BYTES_PER_TOKEN: number = 8;
/** The user's and developer's messages that are kept word for word take about an eighth of the context. */
const KEPT_BYTES_PER_CONTEXT_TOKEN: number = 0.5;

export const callStillOpen = (): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    param: "input",
    problem: "A history cannot be compacted while a call in it waits for its result or its approval.",
    remedy: "Finish that call first.",
  });

/** The length is named only where room is short, since being told of one can make a small model leave facts out. */
function askForSummary(maxTokens: number): string {
  const words = Math.floor(maxTokens / TOKENS_PER_WORD);
  return words < USUAL_WORDS ? `${ASK_FOR_SUMMARY} Use fewer than ${words} words.` : ASK_FOR_SUMMARY;
}

const toSummaryTurn = (summary: string): KeptTurn => ({ kind: "user", text: SUMMARY_LEAD + summary });

/** Writes a summary in as many parts as the history needs. Each part begins with the summary of those before. */
export class Summariser {
  /** Of all the parts so far. */
  summary: string = "";
  readonly maxOutputTokens: number;
  readonly #model: LoadedModel;
  readonly #base: Conversation;
  readonly #ask: Turn;
  #steps: Turn[][];

  /** `instructions` replace the request for a summary. */
  constructor(model: LoadedModel, conversation: Conversation, instructions: string | undefined) {
    const { turns } = conversation;
    this.maxOutputTokens = keptFreeTokens(model.engine.contextTokens);
    this.#model = model;
    this.#base = withoutConstraints(conversation, "isChat" in model);
    this.#ask = { kind: "user", text: instructions ?? askForSummary(this.maxOutputTokens) };
    this.#steps = groupSteps(dropFinishedReasoning(turns));
  }

  get isDone(): boolean {
    return this.#steps.length === 0;
  }

  /** The prompt for as many of the remaining steps as fit. */
  async takePart(): Promise<Conversation> {
    let count = await this.#countFittingSteps();
    while (count === 0 && !this.isDone) {
      this.#steps = [...splitStep(this.#steps[0] as Turn[]), ...this.#steps.slice(1)];
      count = await this.#countFittingSteps();
    }
    const part = this.#toPart(count);
    this.#steps = this.#steps.slice(count);
    return part;
  }

  async #countFittingSteps(): Promise<number> {
    const limitTokens = this.#model.engine.contextTokens - this.maxOutputTokens;
    let most = countWithin(this.#steps.map(measureBytes), limitTokens * MOST_BYTES_PER_TOKEN);
    let fitting = 0;
    // All of them are tried first, since most histories fit.
    for (let count = most; fitting < most; count = Math.ceil((fitting + most) / 2)) {
      if ((await countBelow(this.#model, this.#toPart(count), limitTokens)) === undefined) most = count - 1;
      else fitting = count;
    }
    return fitting;
  }

  #toPart(count: number): Conversation {
    const earlier = this.summary === "" ? [] : [toSummaryTurn(this.summary)];
    return { ...this.#base, turns: [...earlier, ...this.#steps.slice(0, count).flat(), this.#ask] };
  }
}

/** The tools stay declared, so that the prompt begins as the run's did, and is found in the cache. */
function withoutConstraints(conversation: Conversation, isChat: boolean): Conversation {
  const functions = conversation.functions.map((tool) => ({ ...tool, rule: undefined }));
  const free = { ...conversation, functions, forced: undefined, responseFormat: undefined, cuts: undefined };
  // An upstream's answer cannot be opened for it, and its reasoning would use up the room for the summary.
  if (isChat) return { ...free, allowed: [], answerStart: undefined, effort: "low" };
  return { ...free, allowed: undefined, answerStart: "" };
}

/** A step this short does not fit only if the instructions and tools fill the context by themselves. */
const MIN_SPLIT_CHARACTERS: number = 256;

/** Halves the longest text of a step that does not fit by itself. A call is repeated, empty, before its other half. */
function splitStep(step: readonly Turn[]): Turn[][] {
  const longest = step.reduce((found, turn) => (turn.text.length > found.text.length ? turn : found));
  if (longest.text.length < MIN_SPLIT_CHARACTERS) {
    const problem = "The instructions and tools leave no room in the context to summarise the history.";
    throw new RuntimeError({ code: "context_length_exceeded", param: "input", problem, remedy: "Shorten them." });
  }
  const middle = longest.text.length >> 1;
  const withText = (turn: Turn, text: string): Turn => ({ ...turn, text });
  return [
    step.map((turn) => (turn === longest ? withText(turn, turn.text.slice(0, middle)) : turn)),
    step.map((turn) => withText(turn, turn === longest ? turn.text.slice(middle) : "")),
  ];
}

/** Separates the messages at the end that are still to be answered. They are not summarised. */
export function splitUnanswered(turns: readonly Turn[]): { past: Turn[]; unanswered: KeptTurn[] } {
  const end = turns.findLastIndex((turn) => !isInstruction(turn)) + 1;
  return { past: turns.slice(0, end), unanswered: turns.slice(end) as KeptTurn[] };
}

/** What stands for `past`: the user's first and last messages, as many other recent ones as fit, and the summary. */
export function toCompactedTurns(past: readonly Turn[], summary: string, contextTokens: number): KeptTurn[] {
  const instructions = past.filter(isInstruction) as KeptTurn[];
  const asked = instructions.filter(({ kind }) => kind === "user");
  const budgetBytes = contextTokens * KEPT_BYTES_PER_CONTEXT_TOKEN;
  // Either end may be the task, so both are kept. Each may be twice as large as all the others, or loses its middle.
  const ends = [...asked.slice(0, 1), ...asked.slice(-1)];
  const kept = new Set(ends);
  let bytes = measureBytes([...kept]);
  for (const turn of instructions.toReversed()) {
    if (kept.has(turn)) continue;
    bytes += measureBytes([turn]);
    if (bytes > budgetBytes) break;
    kept.add(turn);
  }
  const clip = (turn: KeptTurn): KeptTurn => {
    const share = (2 * budgetBytes) / measureBytes([turn]);
    return { ...turn, text: clipMiddle(turn.text, turn.text.length * share) };
  };
  return [...instructions.filter((turn) => kept.has(turn)).map(clip), toSummaryTurn(summary)];
}
