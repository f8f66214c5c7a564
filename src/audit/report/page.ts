import { hash } from "node:crypto";
import { html, raw } from "hono/html";
import { countText } from "../../usage/count-text.ts";
import { inexactText, roundsWithoutPrice } from "../../usage/inexact.ts";
import { usdText } from "../../usage/money.ts";
import { countEntries } from "../../usage/totals.ts";
import { type Metric, PATTERNS, shareMetric, tallySize } from "./charts.ts";
import type { ReportFigures } from "./figures.ts";
import { renderSections } from "./sections.ts";
import { STYLE } from "./style.ts";
import { adjustedCost } from "./tables.ts";
import { type Amount, roundsCost, sumTokens, type Tally } from "./tally.ts";
import { countNoBreak, type Html, money, moneyText, nameHtml, shareText, tallyCost, timeText } from "./text.ts";

/** The Content Security Policy: load nothing, run nothing, and apply only this style sheet. */
const POLICY: string = `default-src 'none'; style-src 'sha256-${hash("sha256", STYLE, "base64")}'; base-uri 'none'; form-action 'none'`;

const listed = (items: readonly Html[]): Html => html`${items.map((item, index) => html`${index > 0 && ", "}${item}`)}`;

function periodText({ filter: { since, until }, timezone }: ReportFigures): string {
  const [from, to] = [since, until].map((time) => time && timeText(time, timezone));
  if (from === undefined) return to === undefined ? "All time" : `Before ${to}`;
  return to === undefined ? `From ${from}` : `From ${from} until ${to}`;
}

const facts = (rows: Readonly<Record<string, Html | string | false>>): Html =>
  html`<dl class="facts">${Object.entries(rows).map(([term, value]) => value && html`<dt>${term}</dt><dd>${value}</dd>`)}</dl>`;

function scope(figures: ReportFigures): Html {
  const { filter, timezone, first_round_at: first, last_round_at: last } = figures;
  const { keys: key, models: model, runIds: run, users: user, projects: project, tags = {} } = filter;
  const filters = [...Object.entries({ key, model, run, user, project }), ...Object.entries(tags)].flatMap(
    ([noun, names = []]) => names.map((name) => html`${name !== null && `${noun} `}${nameHtml(name, noun)}`),
  );
  const times = new Set([first, last].flatMap((time) => (time === null ? [] : timeText(time, timezone))));
  return facts({
    Period: periodText(figures),
    "Rounds ended":
      times.size > 0 && html`${[...times].map((time, index) => html`${index > 0 && " to "}<time>${time}</time>`)}`,
    "Time zone": timezone,
    Filters: filters.length === 0 ? "None" : listed(filters),
  });
}

function headline(total: Tally, measure: Metric): Html {
  const { totals, parts, cache } = total;
  const shared = shareMetric(total, measure);
  const figure = (amount: Amount): Html | string => (shared === "cost" ? money(amount) : countText(amount.count));
  const share = (part: "reread" | "reasoning"): string =>
    `${shareText(tallySize(total, shared, part), tallySize(total, shared))} of ${shared}`;
  const runs = `${countNoBreak(totals.runs, "run")}, ${countNoBreak(totals.rounds, "round")}`;
  const cached = `${shareText(BigInt(totals.cached_tokens), BigInt(totals.input_tokens))} of input`;
  const tiles = [
    measure === "cost" ? ["Cost", money(tallyCost(total)), runs] : ["Tokens", countText(sumTokens(totals)), runs],
    ["Re-read context", figure(parts.reread), share("reread")],
    ["Reasoning", figure(parts.reasoning), share("reasoning")],
    shared === "cost"
      ? ["Cache saving", money(cache.saved), `on ${cached}`]
      : ["Billed as cached", figure(cache.saved), cached],
  ];
  return html`<dl class="tiles">${tiles.map(
    ([term, value, note]) => html`<div><dt>${term}</dt><dd>${value}</dd><dd>${note}</dd></div>`,
  )}</dl>`;
}

function notice({ totals }: Tally, measure: Metric): Html | false {
  const { rounds, unpriced_tool_calls } = totals;
  const unpriced_rounds = roundsWithoutPrice(totals);
  if (unpriced_rounds > 0 && totals.unpriced_rounds === rounds)
    return html`<p class="notice">No round here has a price, so the charts show tokens. Unpriced does not mean free.</p>`;
  const unpriced = [
    unpriced_rounds > 0 && `${countText(unpriced_rounds)} of ${countNoBreak(rounds, "round")}`,
    unpriced_tool_calls > 0 && countNoBreak(unpriced_tool_calls, "tool call"),
  ].filter(Boolean);
  const sentences = [
    unpriced.length > 0 && `Unpriced: ${unpriced.join(" and ")}. Every cost and share of cost leaves them out.`,
    measure === "tokens" && rounds > 0 && "What has a price cost nothing, so the charts show tokens.",
  ].filter(Boolean);
  return sentences.length > 0 && html`<p class="notice">${sentences.join(" ")}</p>`;
}

const inexact = ({ totals }: Tally): Html | undefined =>
  totals.inexact && html`<p class="notice">${inexactText(totals)}</p>`;

const providerNotice = ({ parts: { provider } }: Tally): Html | false =>
  provider.count > 0 &&
  html`<p class="notice">The provider priced ${countNoBreak(provider.count, "round")}, at ${money(provider)} in all. It gave no rates, so that cost is not split by kind of token.</p>`;

const adjustmentNotice = (total: Tally): Html | undefined =>
  total.totals.adjustments &&
  html`<p class="notice">The cost includes ${countNoBreak(total.totals.adjustments.entries, "adjustment")}, of ${adjustedCost(total)} in all. Charts and shares leave adjustments out.</p>`;

function source({ total, head, export_head, price_sources, cache_rules, made_at, timezone }: ReportFigures): Html {
  const entries = countEntries(total.totals);
  const isPartial = entries > 0 && entries !== head?.sequence;
  return html`<section id="source"><h2>Source</h2>${facts({
    "Exact cost": countEntries(total.totals) > 0 && moneyText(tallyCost(total), usdText),
    Prices: price_sources.length > 0 && listed(price_sources.map((name) => nameHtml(name))),
    "Cache rule": cache_rules.join(", "),
    Entries: head === null ? "None" : `${isPartial ? `${countText(entries)} of ` : ""}${countText(head.sequence)}`,
    Head: head !== null && html`<code>${isPartial ? export_head : head.hash}</code>`,
    "Ledger’s head": isPartial && html`<code>${head?.hash}</code>`,
    Made: timeText(made_at, timezone),
  })}${
    head !== null &&
    html`<p>Amounts are US dollars, summed exactly and rounded only here. A round counts when it ended, and a run with its
first round. This page does not check the entries: <code>runtime audit verify ${isPartial && "FILE --partial "}--head</code> with the head
above does${isPartial && ", on an export with the same filters"}.</p>`
  }</section>`;
}

export function renderReport(figures: ReportFigures): string {
  const { total, head } = figures;
  const measure = roundsCost(total.totals) > 0n ? "cost" : "tokens";
  const body =
    countEntries(total.totals) === 0
      ? html`<p class="notice">${head === null ? "The ledger has no rounds yet." : "The ledger has no such rounds."}</p>`
      : [
          headline(total, measure),
          notice(total, measure),
          inexact(total),
          providerNotice(total),
          adjustmentNotice(total),
          renderSections(figures, measure),
        ];
  return String(html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Usage report: ${periodText(figures)}</title>
<style>${raw(STYLE)}</style>
</head>
<body>${PATTERNS}<main>
<header><h1>Usage report</h1>${scope(figures)}</header>
${body}${source(figures)}
</main></body>
</html>
`);
}
