/** The tables that divide a period's usage: by part, and by key, user, project or model. */
import type { JSX } from "preact";
import type { UsageReport } from "../../api/console/wire.ts";
import type { UsageSums } from "../../audit/daily/sums.ts";
import type { Metric } from "../../audit/report/charts.ts";
import { countText } from "../../usage/count-text.ts";
import { formatShare } from "../format.ts";
import { Bar, Cost, Money, Swatch, sumSegments } from "../parts/figures.tsx";
import { linkTo, type RouteQuery } from "../route.tsx";
import { listUsageParts, measurePart, toUsageSegments, USAGE_PARTS } from "./usage-parts.tsx";

/** The API reads a user or a project in quotes as it is, so one that is called "none" stays apart from having none. */
function toFilterValue(name: string | null, by: UsageReport["by"]): string {
  if (name === null) return "none";
  return (by === "user" || by === "project") && /^none$|^"/.test(name) ? JSON.stringify(name) : name;
}

export function GroupTable(props: { report: UsageReport; metric: Metric; query: RouteQuery }): JSX.Element {
  const { rows, by, has_more_rows } = props.report;
  const most = Math.max(...rows.map((row) => sumSegments(toUsageSegments(row, props.metric))));
  return (
    <table class="rows" aria-label={`Usage by ${by}`}>
      {has_more_rows && <caption>These are the {rows.length} that cost most. The totals above are of all.</caption>}
      <thead>
        <tr>
          <th class="capital">{by}</th>
          <td />
          <th>Runs</th>
          <th>Tokens</th>
          <th>Cost</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.name ?? ""}>
            <th scope="row">
              <a href={linkTo("usage", { ...props.query, [by]: toFilterValue(row.name, by) })}>
                {row.name === null ? <i>no {by}</i> : <bdi>{row.name}</bdi>}
              </a>
            </th>
            <td class="plot">
              <Bar segments={toUsageSegments(row, props.metric)} whole={most} />
            </td>
            <td data-label={row.runs === 1 ? "run" : "runs"}>{countText(row.runs)}</td>
            <td data-label="tokens">{countText(row.input_tokens + row.output_tokens)}</td>
            <td class="price">
              <Cost usage={row} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function PartTable({ total, metric }: { total: UsageSums; metric: Metric }): JSX.Element {
  const whole = sumSegments(toUsageSegments(total, metric));
  const isUnpriced = total.unpriced_rounds === total.rounds;
  return (
    <table class="parts" aria-label="Usage by part">
      <tbody>
        {listUsageParts("cost")
          .filter((part) => total[part] > 0)
          .map((part) => (
            <tr key={part}>
              <th scope="row">
                <Swatch fill={USAGE_PARTS[part].fill} />
                {USAGE_PARTS[part].label}
              </th>
              <td>{countText(total[part])}</td>
              <td>
                <Money picoUsd={isUnpriced ? null : total[`${part}_pico_usd`]} />
              </td>
              <td>{listUsageParts(metric).includes(part) && formatShare(measurePart(total, part, metric), whole)}</td>
            </tr>
          ))}
        {total.adjustments_pico_usd !== "0" && (
          <tr>
            <th scope="row">Credits and corrections</th>
            <td />
            <td>
              <Money picoUsd={total.adjustments_pico_usd} />
            </td>
            <td />
          </tr>
        )}
      </tbody>
    </table>
  );
}
