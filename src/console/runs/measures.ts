/** What the bars of a round can show. */
import { ROUND_PART_LABELS } from "../../api/runs/labels.ts";
import type { WireRound } from "../../api/runs/wire.ts";
import type { RoundPart, RoundPartName } from "../../audit/runs/round-parts.ts";
import { countText } from "../../usage/count-text.ts";
import { formatCompact, formatDuration, formatUsd, formatUsdTick } from "../format.ts";
import type { BarSegment } from "../parts/figures.tsx";

export type Measure = "tokens" | "cost" | "time";

export const PROMPT_PARTS: readonly RoundPartName[] = ["cached", "reread", "new"];
export const OUTPUT_PARTS: readonly RoundPartName[] = ["analysis", "commentary", "final", "other_output", "framing"];
export const OTHER_PARTS: readonly RoundPartName[] = ["tool", "provider"];

export const PART_MEANINGS: Readonly<Record<RoundPartName, string>> = {
  cached: "The engine had these tokens, and did not compute them again",
  reread: "Seen in an earlier round of this run, and computed again",
  new: "The first prompt, or what was appended for this round",
  analysis: "The analysis channel, python code included",
  commentary: "Calls of functions, and remarks before them",
  final: "The final channel",
  framing: "Headers and control tokens",
  other_output: "Output that the provider does not count by channel",
  tool: "The fee for a call of a built-in tool",
  provider: "What the provider charged for the whole round",
};

export const TICK_FORMATS: Readonly<Record<Measure, (size: number) => string>> = {
  tokens: formatCompact,
  cost: formatUsdTick,
  time: formatDuration,
};

export function toPartSegments(
  { parts }: Pick<WireRound, "parts">,
  names: readonly RoundPartName[],
  readSize: (part: RoundPart) => number = ({ count }) => count,
): BarSegment[] {
  return names.flatMap((name) => {
    const part = parts[name];
    if (part === undefined) return [];
    const title = `${ROUND_PART_LABELS[name]}: ${countText(part.count)}, ${formatUsd(part.pico_usd)}`;
    return { fill: name, size: readSize(part), title };
  });
}

export function measureRound(round: WireRound, measure: Measure): BarSegment[] {
  const tokenParts = [...PROMPT_PARTS, ...OUTPUT_PARTS];
  if (measure === "tokens") return toPartSegments(round, tokenParts);
  if (measure === "cost") return toPartSegments(round, [...tokenParts, ...OTHER_PARTS], (it) => Number(it.pico_usd));
  const { prefill_ms, decode_ms, tool_ms } = round.entry;
  return Object.entries({ prefill: prefill_ms, decode: decode_ms, tool: tool_ms ?? 0 }).map(([fill, size]) => ({
    fill,
    size,
    title: `${fill}: ${formatDuration(size)}`,
  }));
}
