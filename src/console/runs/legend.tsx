import type { JSX } from "preact";
import { ROUND_PART_LABELS } from "../../api/runs/labels.ts";
import type { WireRound } from "../../api/runs/wire.ts";
import type { RoundPart, RoundPartName } from "../../audit/runs/round-parts.ts";
import { countText } from "../../usage/count-text.ts";
import { totalCost } from "../../usage/money.ts";
import { formatDuration, formatUsd } from "../format.ts";
import { Swatch } from "../parts/figures.tsx";
import { type Measure, measureRound, OTHER_PARTS, OUTPUT_PARTS, PART_MEANINGS, PROMPT_PARTS } from "./measures.ts";

const TIME_LABELS: Readonly<Record<string, string>> = { prefill: "Prefill", decode: "Decode", tool: "Tool" };

/** Names the colours, each with its sum over the rounds. */
export function RoundLegend({ rounds, measure }: { rounds: readonly WireRound[]; measure: Measure }): JSX.Element {
  const rows = measure === "time" ? sumTimes(rounds) : sumParts(rounds, measure);
  return (
    <ul class="legend">
      {rows.map(({ fill, label, sum, meaning }) => (
        <li key={fill} title={meaning}>
          <Swatch fill={fill} />
          {label} <b>{sum}</b>
        </li>
      ))}
    </ul>
  );
}

type LegendRow = Record<"fill" | "label" | "sum", string> & { meaning?: string };

function sumTimes(rounds: readonly WireRound[]): LegendRow[] {
  const segments = rounds.flatMap((round) => measureRound(round, "time"));
  return Object.entries(TIME_LABELS).map(([fill, label]) => {
    const ms = segments.reduce((sum, segment) => sum + (segment.fill === fill ? segment.size : 0), 0);
    return { fill, label, sum: formatDuration(ms) };
  });
}

function sumParts(rounds: readonly WireRound[], measure: Measure): LegendRow[] {
  const names: RoundPartName[] = [...PROMPT_PARTS, ...OUTPUT_PARTS, ...(measure === "cost" ? OTHER_PARTS : [])];
  return names.flatMap((name) => {
    const found: RoundPart[] = rounds.flatMap(({ parts }) => parts[name] ?? []);
    if (found.length === 0) return [];
    const cost = totalCost(found.map(({ pico_usd }) => pico_usd))?.toString() ?? null;
    const sum = measure === "cost" ? formatUsd(cost) : countText(found.reduce((all, { count }) => all + count, 0));
    return { fill: name, label: ROUND_PART_LABELS[name], sum, meaning: PART_MEANINGS[name] };
  });
}
