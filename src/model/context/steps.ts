/** What truncation and compaction both need to know of a history. */
import type { Turn } from "../conversation.ts";

/** A compacted history has only these. */
export type KeptTurn = Extract<Turn, { kind: "user" | "developer" }>;

/** Begins the turn that stands for a compacted history. */
export const SUMMARY_LEAD: string =
  "Here is a summary of our conversation so far. Go on from it, and use its facts.\n\n";

/** About what a message's header takes, at four bytes a token. */
const HEADER_BYTES: number = 40;

export const isSummary = ({ kind, text }: Turn): boolean => kind === "user" && text.startsWith(SUMMARY_LEAD);

/** A message that the user or the developer wrote. */
export const isInstruction = (turn: Turn): boolean =>
  (turn.kind === "user" || turn.kind === "developer") && !isSummary(turn);

/** Sizes are estimated in bytes, since a history may be far too long to tokenize. Each prompt is then really counted. */
export const measureBytes = (turns: readonly Turn[]): number =>
  turns.reduce((sum, { text }) => sum + Buffer.byteLength(text) + HEADER_BYTES, 0);

/** A call and its results make one step, which is never split. Any other turn is a step of its own. */
export function groupSteps(turns: readonly Turn[]): Turn[][] {
  const steps: Turn[][] = [];
  for (const turn of turns) {
    const last = steps.at(-1);
    if (turn.kind === "result" && last !== undefined) last.push(turn);
    else steps.push([turn]);
  }
  return steps;
}

/** No format shows the model the reasoning of a turn that it has answered. */
export function dropFinishedReasoning(turns: readonly Turn[]): Turn[] {
  const lastAnswer = turns.findLastIndex((turn) => turn.kind === "assistant" && turn.channel === "final");
  return turns.filter((turn, index) => index > lastAnswer || turn.kind !== "assistant" || turn.channel !== "analysis");
}

/** How many of the first sizes add up to no more than `limit`. */
export function countWithin(sizes: readonly number[], limit: number): number {
  let sum = 0;
  for (const [index, size] of sizes.entries()) {
    sum += size;
    if (sum > limit) return index;
  }
  return sizes.length;
}

/** Whether a call since the user's last message has no result yet. */
export function hasOpenCall(turns: readonly Turn[]): boolean {
  const current = turns.slice(turns.findLastIndex(({ kind }) => kind === "user") + 1);
  return current.some(({ kind }, index) => kind === "call" && current[index + 1]?.kind !== "result");
}

/** For a prompt of nothing but its instructions and tools. Chat templates need a message. */
export const NO_HISTORY: readonly Turn[] = [{ kind: "user", text: "" }];

const MIDDLE_NOTE: string = "\n[... The middle is left out, to fit the context ...]\n";

/** A cut may fall between the two halves of a character, which the round trip through UTF-8 mends. */
export function clipMiddle(text: string, characters: number): string {
  const half = Math.max(Math.floor((characters - MIDDLE_NOTE.length) / 2), 1);
  return text.length <= characters
    ? text
    : Buffer.from(text.slice(0, half) + MIDDLE_NOTE + text.slice(-half)).toString();
}
