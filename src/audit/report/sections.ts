import { html } from "hono/html";
import { bar, largest, legend, type Metric, tallySize, toSegments } from "./charts.ts";
import type { NamedTally, ReportFigures, ReportRun } from "./figures.ts";
import { breakdown, cacheTable, type Labelled, partsTable, runTable } from "./tables.ts";
import { addTallies, EMPTY, sumTokens } from "./tally.ts";
import { countNoBreak, type Html, money, nameHtml, stepText, tallyCost, timeText } from "./text.ts";
import { timeChart } from "./time-chart.ts";

/** More names than this are summed in a last row, and listed below. */
const MAX_NAMES: number = 12;

const section = (id: string, title: string, body: Html): Html =>
  html`<section id="${id}"><h2>${title}</h2>\n${body}</section>\n`;

const measureTitle = (measure: Metric): string => (measure === "cost" ? "Cost" : "Tokens");

function overTime(figures: ReportFigures, measure: Metric): Html {
  const { over_time, timezone, unit, total } = figures;
  const rows = over_time
    .filter(({ totals }) => totals.rounds > 0)
    .map((step) => ({ ...step, label: stepText(step.start, timezone, unit, "full") }));
  const isMarked = measure === "cost" && total.totals.unpriced_rounds > 0;
  return section(
    "time",
    `${measureTitle(measure)} by ${unit}`,
    html`${legend(measure)}${timeChart(figures, measure)}
${isMarked && html`<p>* Has unpriced rounds, which its column leaves out.</p>`}
<details><summary>Figures for each ${unit}</summary>${breakdown("When", rows, measure)}</details>`,
  );
}

function byName(subject: "Key" | "Model", named: readonly NamedTally[], measure: Metric): Html {
  const noun = subject.toLowerCase();
  const rows: Labelled[] = named.map((row) => ({ ...row, label: nameHtml(row.name) }));
  const rest = rows.length > MAX_NAMES ? rows.splice(MAX_NAMES - 2) : [];
  const others = countNoBreak(rest.length, `other ${noun}`);
  if (rest.length > 0) rows.push({ ...rest.reduce(addTallies, EMPTY), label: html`<i>${others}</i>`, isSum: true });
  return section(
    `${noun}s`,
    `${measureTitle(measure)} by ${noun}`,
    html`${legend(measure)}${breakdown(subject, rows, measure)}
${rest.length > 0 && html`<details><summary>The ${others}</summary>${breakdown(subject, rest, measure)}</details>`}`,
  );
}

function dearestRuns({ dearest_runs: runs, timezone, total }: ReportFigures, measure: Metric): Html {
  const whole = largest(runs.map((run) => tallySize(run, measure)));
  const item = (run: ReportRun, index: number): Html => {
    const tokens = countNoBreak(sumTokens(run.totals), "token");
    const lacksStart =
      run.rounds.every(({ round }) => round > 1) && html`<p>Its earlier rounds ended before this period.</p>`;
    return html`<details class="run"${index === 0 && " open"}><summary><span>
<code>${nameHtml(run.run_id)}</code><strong>${measure === "cost" ? money(tallyCost(run)) : tokens}</strong>
<small>${nameHtml(run.key)} · ${nameHtml(run.model)} · <time>${timeText(run.started_at, timezone)}</time> · ${countNoBreak(run.totals.rounds, "round")}</small>
${bar(toSegments(run, measure), whole)}</span></summary>${lacksStart}${runTable(run.rounds, measure)}</details>\n`;
  };
  const hasUnranked = measure === "cost" && total.totals.unpriced_rounds > 0;
  return section(
    "runs",
    measure === "cost" ? "The dearest runs" : "The largest runs",
    html`<p>Each with its rounds, and their tokens.${hasUnranked && " Unpriced runs rank last, however large."}</p>
${legend(measure)}${runs.map(item)}`,
  );
}

export const renderSections = (figures: ReportFigures, measure: Metric): Html[] => [
  overTime(figures, measure),
  section(
    "parts",
    measure === "cost" ? "What the money went to" : "What the tokens went to",
    html`<p>After a tool call, the model reads the whole run again. <dfn>Re-read context</dfn> is the part of a later
round’s input that the run had already seen: its input less the tool output just added. Prompts and tool output are
<dfn>new input</dfn>. <dfn>Reasoning</dfn> is the analysis channel, python code included.</p>
${partsTable(figures.total, measure)}`,
  ),
  section(
    "cache",
    "What the cache saved",
    html`<p>The <dfn>saving</dfn> is the tokens billed as cached, at the input rate less the cached rate. Under the
first-round rule, later rounds pay the input rate even for tokens that came from the cache. The second row shows those,
and what the all-rounds rule would have taken off.</p>
${cacheTable(figures.total, measure)}`,
  ),
  byName("Key", figures.by_key, measure),
  byName("Model", figures.by_model, measure),
  dearestRuns(figures, measure),
];
