import { html } from "hono/html";
import { largest, type Metric, percent, stackSegments, tallySize, toPercent, toSegments } from "./charts.ts";
import type { ReportFigures } from "./figures.ts";
import { sumTokens } from "./tally.ts";
import { alignedUsd, countNoBreak, type Html, moneyText, stepText, tallyCost } from "./text.ts";

const COMPACT: Intl.NumberFormat = new Intl.NumberFormat("en-US", { notation: "compact" });
const MAX_GRID_STEPS: bigint = 5n;
const MAX_LABELS: number = 6;
const WIDEST_COLUMN_PERCENT: number = 9;

/** Axis ticks: round values from zero up to at least `most`. */
function axisTicks(most: bigint): bigint[] {
  for (let power = 1n; ; power *= 10n) {
    const step = [power, 2n * power, 5n * power].find((each) => each * MAX_GRID_STEPS >= most);
    if (step === undefined) continue;
    return Array.from({ length: Number((most + step - 1n) / step) + 1 }, (_, index) => BigInt(index) * step);
  }
}

/** Phones hide the `minor` labels. A label at the edge is right-aligned, so that it stays on the page. */
function timeAxis({ over_time: steps, timezone, unit }: ReportFigures): (Html | false)[] {
  const stride = Math.ceil(steps.length / MAX_LABELS);
  return steps.map(({ start }, index) => {
    const middle = (100 * (index + 0.5)) / steps.length;
    const classes = [middle > 95 && "edge ", steps.length > 3 && (index / stride) % 2 === 1 && "minor"];
    const label = stepText(start, timezone, unit, "axis");
    return (
      index % stride === 0 && html`<text class="${classes}" x="${percent(middle)}" y="100%" dy="20">${label}</text>`
    );
  });
}

export function timeChart(figures: ReportFigures, measure: Metric): Html {
  const { over_time: steps, timezone, unit } = figures;
  const grid = axisTicks(largest(steps.map((step) => tallySize(step, measure))));
  const top = largest(grid);
  const y = (size: bigint): string => toPercent(top - size, top);
  const slot = 100 / steps.length;
  const width = Math.min(slot * 0.78, WIDEST_COLUMN_PERCENT);

  const columns = steps.map((step, index) => {
    const middle = slot * (index + 0.5);
    const across = html`x="${percent(middle - width / 2)}" width="${percent(width)}"`;
    const rects = stackSegments(
      toSegments(step, measure),
      ({ fill, size }, from) =>
        html`<rect class="${fill}" ${across} y="${y(from + size)}" height="${toPercent(size, top)}"/>`,
    );
    const mark =
      measure === "cost" &&
      step.totals.unpriced_rounds > 0 &&
      html`<text class="mark" x="${percent(middle)}" y="${y(tallySize(step, measure))}">*</text>`;
    const sums = `${moneyText(tallyCost(step))}, ${countNoBreak(sumTokens(step.totals), "token")}`;
    return html`<g><title>${stepText(step.start, timezone, unit, "full")}: ${sums}</title>${rects}${mark}</g>`;
  });
  const ticks = measure === "cost" ? alignedUsd(grid) : grid.map((size) => COMPACT.format(size));
  return html`<div class="chart" role="img" aria-label="Columns of ${measure} by ${unit}. Their figures follow.">
<div class="ticks">${ticks.map((tick) => html`<span>${tick}</span>`)}</div>
<svg>${grid.map((size) => html`<line x2="100%" y1="${y(size)}" y2="${y(size)}"/>`)}${columns}${timeAxis(figures)}</svg>
</div>`;
}
