/** What tokens and money went to, as in the report. docs/report.md defines the parts. */
import type { JSX } from "preact";
import type { UsageSums } from "../../audit/daily/sums.ts";
import type { Metric } from "../../audit/report/charts.ts";
import type { Part } from "../../audit/report/tally.ts";
import { type BarSegment, Swatch } from "../parts/figures.tsx";

export const USAGE_PARTS: Readonly<Record<Part, { readonly label: string; readonly fill: string }>> = {
  new_input: { label: "New input", fill: "new" },
  reread: { label: "Re-read context", fill: "reread" },
  reasoning: { label: "Reasoning", fill: "analysis" },
  other_output: { label: "Other output", fill: "other_output" },
  tool_calls: { label: "Tool calls", fill: "tool" },
  provider: { label: "Priced by the provider", fill: "provider" },
};

export const listUsageParts = (metric: Metric): Part[] =>
  (Object.keys(USAGE_PARTS) as Part[]).filter(
    (part) => metric === "cost" || !["tool_calls", "provider"].includes(part),
  );

export const measurePart = (sums: UsageSums, part: Part, metric: Metric): number =>
  metric === "cost" ? Number(sums[`${part}_pico_usd`]) : sums[part];

export const toUsageSegments = (sums: UsageSums, metric: Metric): BarSegment[] =>
  listUsageParts(metric).map((part) => ({ fill: USAGE_PARTS[part].fill, size: measurePart(sums, part, metric) }));

/** With `total`, it names only the parts that have any. */
export const UsageLegend = ({ metric, total }: { metric: Metric; total?: UsageSums }): JSX.Element => (
  <ul class="legend">
    {listUsageParts(metric)
      .filter((part) => total === undefined || measurePart(total, part, metric) > 0)
      .map((part) => (
        <li key={part}>
          <Swatch fill={USAGE_PARTS[part].fill} />
          {USAGE_PARTS[part].label}
        </li>
      ))}
  </ul>
);
