/** Tables with a bar in each row, so that one element is both the chart and its figures. */
import { html } from "hono/html";
import { countText } from "../../usage/count-text.ts";
import {
  bar,
  isPartShown,
  largest,
  type Metric,
  PART_LABELS,
  partsIn,
  type Segment,
  shareMetric,
  swatch,
  tallySize,
  toSegments,
} from "./charts.ts";
import type { ReportRound } from "./figures.ts";
import { PARTS, type Part, sumTokens, type Tally } from "./tally.ts";
import { countNoBreak, type Html, money, nameHtml, shareText, tallyCost } from "./text.ts";

/** A row that sums many others has no bar, which would dwarf the rest. */
export type Labelled = Tally & { readonly label: Html | string; readonly isSum?: true };

interface Row {
  readonly label: Html | string;
  readonly segments: readonly Segment[];
  /** By heading. The first is the figure that the bar shows. */
  readonly cells: Readonly<Record<string, Html | string>>;
}

const barLength = ({ segments }: Row): bigint => segments.reduce((sum, { size }) => sum + size, 0n);

/** On a phone each row folds into a few lines, and `data-label` stands in for the headings. */
function table(subject: string, rows: readonly Row[], caption?: string): Html {
  const whole = largest(rows.map(barLength));
  const line = (row: Row): Html =>
    html`<tr><th scope="row">${row.label}</th><td class="plot">${barLength(row) > 0n && bar(row.segments, whole)}</td>${Object.entries(
      row.cells,
    ).map(([heading, cell]) => html`<td data-label="${heading}">${cell}</td>`)}</tr>\n`;
  const headings = Object.keys(rows[0]?.cells ?? {}).map((heading) => html`<th scope="col">${heading}</th>`);
  return html`<table>${caption && html`<caption>${caption}</caption>`}
<thead><tr><th scope="col">${subject}</th><td></td>${headings}</tr></thead>
<tbody>${rows.map(line)}</tbody></table>`;
}

const measureCells = (measure: Metric, cost: Html, tokens: string, heading: string = "Cost"): Row["cells"] =>
  measure === "cost" ? { [heading]: cost, Tokens: tokens } : { Tokens: tokens, [heading]: cost };

export const adjustedCost = ({ totals: { adjustments } }: Tally): Html | undefined =>
  adjustments && money({ pico_usd: adjustments.pico_usd, unpriced: 0 });

export function breakdown(subject: string, rows: readonly Labelled[], measure: Metric): Html {
  const shared = rows.reduce((metric, row) => shareMetric(row, metric), measure);
  const isAdjusted = rows.some(({ totals }) => totals.adjustments);
  return table(
    subject,
    rows.map((row) => ({
      label: row.label,
      segments: row.isSum ? [] : toSegments(row, measure),
      cells: {
        ...measureCells(measure, money(tallyCost(row)), countText(sumTokens(row.totals))),
        Runs: countText(row.totals.runs),
        "Re-read": shareText(tallySize(row, shared, "reread"), tallySize(row, shared)),
        Reasoning: shareText(tallySize(row, shared, "reasoning"), tallySize(row, shared)),
        ...(isAdjusted && { Adjustments: adjustedCost(row) ?? "–" }),
      },
    })),
    `Percentages are of each row’s ${shared}.${isAdjusted ? " A cost includes its adjustments." : ""}`,
  );
}

function partRow(total: Tally, measure: Metric, part: Part): Row {
  const { count, pico_usd } = total.parts[part];
  const isDrawn = measure === "cost" ? pico_usd !== null : partsIn(measure).includes(part);
  const size = isDrawn ? tallySize(total, measure, part) : 0n;
  const labels: Partial<Record<Part, string>> = {
    tool_calls: countNoBreak(count, "tool call"),
    provider: `${countNoBreak(count, "round")} priced by the provider`,
  };
  return {
    label: html`${swatch(part)}${labels[part] ?? PART_LABELS[part]}`,
    segments: [{ fill: part, size }],
    cells: {
      ...measureCells(measure, money(total.parts[part]), part in labels ? "–" : countText(count)),
      [`Share of ${measure}`]: isDrawn ? shareText(size, tallySize(total, measure)) : "–",
    },
  };
}

export function partsTable(total: Tally, measure: Metric): Html {
  const rows = PARTS.filter((part) => isPartShown(total, part)).map((part) => partRow(total, measure, part));
  const adjusted = adjustedCost(total);
  if (adjusted !== undefined)
    rows.push({
      label: countNoBreak(total.totals.adjustments?.entries ?? 0, "adjustment"),
      segments: [],
      cells: { ...measureCells(measure, adjusted, "–"), [`Share of ${measure}`]: "–" },
    });
  return table("Part", rows);
}

const CACHE_LABELS: Readonly<Record<keyof Tally["cache"], string>> = {
  saved: "Saved: billed as cached",
  billed_as_input: "Not saved: cached, but billed as input",
};

export const cacheTable = ({ cache, totals }: Tally, measure: Metric): Html =>
  table(
    "Cached tokens",
    (["saved", "billed_as_input"] as const).map((fill) => {
      const { count, pico_usd } = cache[fill];
      return {
        label: html`${swatch(fill)}${CACHE_LABELS[fill]}`,
        segments: [{ fill, size: measure === "cost" ? (pico_usd ?? 0n) : BigInt(count) }],
        cells: {
          ...measureCells(measure, money(cache[fill]), countText(count), "Discount"),
          "Share of input": shareText(BigInt(count), BigInt(totals.input_tokens)),
        },
      };
    }),
  );

function roundLabel({ round, choice, tool, outcome, source }: ReportRound): Html {
  const notes = [
    choice !== null && html`choice ${choice}`,
    tool !== null && html`calls ${nameHtml(tool)}`,
    outcome !== "completed" && html`<b>${outcome}</b>`,
    source !== "engine" && html`counts: ${nameHtml(source)}`,
  ];
  return html`Round ${round}${notes.map((note) => note && html` <small>${note}</small>`)}`;
}

export const runTable = (rounds: readonly ReportRound[], measure: Metric): Html =>
  table(
    "Round",
    rounds.map((round) => ({
      label: roundLabel(round),
      segments: toSegments(round, measure),
      cells: {
        ...(measure === "cost" ? { Cost: money(tallyCost(round)) } : { Tokens: countText(sumTokens(round.totals)) }),
        "New input": countText(round.parts.new_input.count),
        "Re-read": countText(round.parts.reread.count),
        Reasoning: countText(round.parts.reasoning.count),
        "Other output": countText(round.parts.other_output.count),
        "Billed cached": countText(round.totals.cached_tokens),
      },
    })),
  );
