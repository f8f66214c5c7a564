import type { JSX } from "preact";
import type { Metric } from "../../audit/report/charts.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { axisTicks, formatCompact, formatUsd, formatUsdTick, toPercent } from "../format.ts";
import { Bar, type BarSegment, sumSegments } from "../parts/figures.tsx";
import type { TimeColumn } from "./periods.ts";
import { listUsageParts, measurePart, USAGE_PARTS } from "./usage-parts.tsx";

const MAX_LABELS: number = 7;

interface ColumnSums {
  readonly label: string;
  readonly segments: readonly BarSegment[];
  readonly runs: number;
  readonly tokens: number;
  readonly cost: string;
}

function sumColumn({ label, days }: TimeColumn, metric: Metric): ColumnSums {
  const sum = (read: (day: (typeof days)[number]) => number): number => days.reduce((all, day) => all + read(day), 0);
  return {
    label,
    segments: listUsageParts(metric).map((part) => ({
      fill: USAGE_PARTS[part].fill,
      size: sum((day) => measurePart(day, part, metric)),
    })),
    runs: sum(({ runs }) => runs),
    tokens: sum((day) => day.input_tokens + day.output_tokens),
    cost:
      formatUsd(String(days.reduce((all, day) => all + BigInt(day.cost_pico_usd), 0n))) +
      (sum((day) => day.unpriced_rounds + day.unpriced_tool_calls) > 0 ? " + unpriced" : ""),
  };
}

export function TimeChart({ columns, metric }: { columns: readonly TimeColumn[]; metric: Metric }): JSX.Element {
  const steps = columns.map((column) => sumColumn(column, metric));
  const ticks = axisTicks(Math.max(...steps.map(({ segments }) => sumSegments(segments))));
  const whole = ticks.at(-1) as number;
  const stride = Math.ceil(steps.length / MAX_LABELS);
  return (
    <>
      <div class="chart" role="img" aria-label={`Columns of ${metric} over time. Their figures follow.`}>
        <div class="ticks">
          {ticks.map((tick) => (
            <span key={tick}>{metric === "cost" ? formatUsdTick(tick) : formatCompact(tick)}</span>
          ))}
        </div>
        <div class="columns" style={{ "--step": toPercent(1, ticks.length - 1) }}>
          {steps.map(({ label, segments, runs, tokens, cost }, index) => (
            <div key={label} title={`${label}: ${cost}, ${pluralize(tokens, "token")}, ${pluralize(runs, "run")}`}>
              <Bar segments={segments} whole={whole} direction="up" />
              {(steps.length - 1 - index) % stride === 0 && (
                <span class={(steps.length - 1 - index) % (2 * stride) === 0 ? "label" : "label minor"}>{label}</span>
              )}
            </div>
          ))}
        </div>
      </div>
      <details>
        <summary>Figures</summary>
        <table class="rows" aria-label="Usage over time">
          <thead>
            <tr>
              <th>Time (UTC)</th>
              <th>Runs</th>
              <th>Tokens</th>
              <th>Cost</th>
            </tr>
          </thead>
          <tbody>
            {steps.map(({ label, runs, tokens, cost }) => (
              <tr key={label}>
                <th scope="row">{label}</th>
                <td data-label="runs">{countText(runs)}</td>
                <td data-label="tokens">{countText(tokens)}</td>
                <td class="price">{cost}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </details>
    </>
  );
}
