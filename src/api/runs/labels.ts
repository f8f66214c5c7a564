/** The words for a run's parts and states, in the terminal and in the console, which bundles this file. */
import type { UsageSums } from "../../audit/daily/sums.ts";
import type { RoundMessage } from "../../audit/runs/record.ts";
import type { RoundPartName } from "../../audit/runs/round-parts.ts";
import type { Entry } from "../../store/entry.ts";
import type { WireRun } from "./wire.ts";

export const ROUND_PART_LABELS: Readonly<Record<RoundPartName, string>> = {
  cached: "Cached",
  reread: "Re-read",
  new: "New",
  analysis: "Reasoning",
  commentary: "Commentary",
  final: "Answer",
  framing: "Framing",
  other_output: "Other output",
  tool: "Tool call",
  provider: "Provider's price",
};

export const MESSAGE_LABELS: Readonly<Record<RoundMessage["type"], string>> = {
  analysis: "Reasoning",
  commentary: "Commentary",
  final: "Answer",
  call: "Call",
  result: "Result",
};

export type CostSums = Pick<UsageSums, "rounds" | "unpriced_rounds" | "unpriced_tool_calls" | "cost_pico_usd">;

/** A sum says when it leaves out rounds or calls that have no price. */
export function describeCost(usage: CostSums, formatUsd: (picoUsd: string) => string): string {
  if (usage.rounds > 0 && usage.unpriced_rounds === usage.rounds && usage.cost_pico_usd === "0") return "unpriced";
  return formatUsd(usage.cost_pico_usd) + (usage.unpriced_rounds + usage.unpriced_tool_calls > 0 ? " + unpriced" : "");
}

export const describeStatus = ({ status }: Pick<WireRun, "status">): string => status.replace("_", " ");

/** What sets a round apart from an ordinary one. */
export const listOddities = ({ kind, prompt_change, outcome, source, choice }: Entry): string[] =>
  [
    kind === "compaction" && "compaction",
    prompt_change && `prompt ${prompt_change}`,
    outcome !== "completed" && outcome,
    source !== "engine" && `${source} counts`,
    choice !== null && `choice ${choice}`,
  ].filter((oddity) => typeof oddity === "string");

/** Why a run did not simply answer. */
export const listEndings = (
  response: Omit<NonNullable<WireRun["response"]>, "previous_response_id"> | null,
): string[] =>
  [
    response?.error?.message,
    response?.status === "incomplete" && `It stopped at a limit: ${response.incomplete_details?.reason}.`,
    response?.answer_forced && `Its answer was forced: ${response.answer_forced}.`,
  ].filter((ending) => typeof ending === "string");
