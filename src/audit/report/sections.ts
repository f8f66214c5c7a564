import { html } from "hono/html";
import type { UsageGroup } from "../../usage/groups.ts";
import { countEntries } from "../../usage/totals.ts";
import { bar, largest, legend, type Metric, tallySize, toSegments } from "./charts.ts";
import type { GroupTally, NamedTally, ReportFigures, ReportRun } from "./figures.ts";
import { breakdown, cacheTable, type Labelled, partsTable, runTable } from "./tables.ts";
import { addTallies, EMPTY, sumTokens, type Tally } from "./tally.ts";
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
    .filter(({ totals }) => countEntries(totals) > 0)
    .map((step) => ({ ...step, label: stepText(step.start, timezone, unit, "full") }));
  const isMarked = measure === "cost" && total.totals.unpriced_rounds > 0;
  return section(
    "time",
    `${measureTitle(measure)} by ${unit}`,
    html`${legend(total, measure)}${timeChart(figures, measure)}
${isMarked && html`<p>* Has unpriced rounds, which its column leaves out.</p>`}
<details><summary>Figures for each ${unit}</summary>${breakdown("When", rows, measure)}</details>`,
  );
}

function byName(noun: "key" | "model", named: readonly NamedTally[], total: Tally, measure: Metric): Html {
  const rows = named.map((row) => ({ ...row, label: nameHtml(row.name) }));
  return ranking({ noun, title: noun }, rows, total, measure);
}

function byGroups(groups: readonly UsageGroup[], tallies: readonly GroupTally[], total: Tally, measure: Metric): Html {
  const nouns = groups.map((group) => group.replace(/^tag:/, ""));
  const label = ({ names }: GroupTally): Html =>
    html`${names.map((name, index) => html`${index > 0 && " · "}${nameHtml(name, nouns[index])}`)}`;
  const rows = tallies.map((row) => ({ ...row, label: label(row) }));
  return ranking({ noun: "group", title: new Intl.ListFormat("en-GB").format(nouns) }, rows, total, measure);
}

function ranking(
  { noun, title }: Record<"noun" | "title", string>,
  rows: Labelled[],
  total: Tally,
  measure: Metric,
): Html {
  const subject = title.replace(/^./, (first) => first.toUpperCase());
  const rest = rows.length > MAX_NAMES ? rows.splice(MAX_NAMES - 2) : [];
  const others = countNoBreak(rest.length, `other ${noun}`);
  if (rest.length > 0) rows.push({ ...rest.reduce(addTallies, EMPTY), label: html`<i>${others}</i>`, isSum: true });
  return section(
    `${noun}s`,
    `${measureTitle(measure)} by ${title}`,
    html`${legend(total, measure)}${breakdown(subject, rows, measure)}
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
${legend(total, measure)}${runs.map(item)}`,
  );
}

export const renderSections = (figures: ReportFigures, measure: Metric): (Html | false)[] => [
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
  figures.by !== undefined && byGroups(figures.by, figures.by_group ?? [], figures.total, measure),
  byName("key", figures.by_key, figures.total, measure),
  byName("model", figures.by_model, figures.total, measure),
  figures.dearest_runs.length > 0 && dearestRuns(figures, measure),
];
