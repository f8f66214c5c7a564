/** A statement's page for finance. It shows only what the statement's file holds, so a payer can make it again. */
import { hash } from "node:crypto";
import { html, raw } from "hono/html";
import { DateTime } from "luxon";
import { countText, pluralize } from "../../usage/count-text.ts";
import { inexactText, roundsWithoutPrice } from "../../usage/inexact.ts";
import { centsText, roundToCents, usdText } from "../../usage/money.ts";
import { type Html, nameHtml, shareText, timeText } from "../report/text.ts";
import type { ChargeLine } from "./charges.ts";
import type { StatementContent } from "./issue.ts";
import { findPeriod, type StatementSummary } from "./summary.ts";

const STYLE: string = `
body { max-width: 56rem; margin: auto; padding: 2.5rem 1rem; background: #fff; color: #191d23; font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
h1 { margin: 0 0 .75rem; font-size: 1.7rem; }
h2 { margin: 2.25rem 0 .25rem; font-size: 1.1rem; break-after: avoid; }
p, dt, thead, small, .exact { color: #59626e; }
dl { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .1rem 1rem; }
dd { margin: 0; }
bdi, code { overflow-wrap: anywhere; }
code { font-size: .85rem; }
.total { display: flex; justify-content: space-between; align-items: baseline; padding: .9rem 1rem; border-radius: .5rem; background: #f4f5f7; color: inherit; }
.total strong { font-size: 1.7rem; }
.notice { padding: .6rem 1rem; border: 1px solid #d9780f; border-radius: .5rem; color: inherit; }
table { width: 100%; border-collapse: collapse; font-size: .9rem; }
tr { border-bottom: 1px solid #dde1e6; break-inside: avoid; }
th, td { padding: .45rem 0 .45rem 1rem; font-weight: 400; text-align: right; vertical-align: baseline; }
th:first-child { padding-left: 0; text-align: left; }
small { display: block; }
.sum { border: 0; }
.sum > * { font-weight: 600; }
@media (max-width: 36rem) { .exact { display: none; } th, td { padding-left: .5rem; } }
@media print { body { padding: 0; font-size: 12px; } }
`;
const POLICY: string = `default-src 'none'; style-src 'sha256-${hash("sha256", STYLE, "base64")}'; base-uri 'none'; form-action 'none'`;

const ITEMS: Readonly<Record<ChargeLine["bucket"], string>> = {
  input: "Input tokens",
  cached: "Cached input tokens",
  cache_write: "Input tokens written to the cache",
  output: "Output tokens",
  reasoning: "Reasoning tokens",
  tool: "Calls of",
  provider: "Rounds at the provider's own charge",
};
const SPENT_IN = { month: "this month", day: "on the highest day", total: "up to the period's end" } as const;
const BUDGET_PER = { month: "a month", day: "a day", total: "in all" } as const;
const REFUSED_FOR: ReadonlyMap<string, string> = new Map([
  ["budget_exceeded", "The budget did not cover them"],
  ["rate_limit_exceeded", "Over a rate limit"],
  ["queue_full", "Too many runs at once"],
]);

type Cell = Html | string;

/** The first cell heads its row. */
const row = ([heading, ...cells]: readonly Cell[], style: string = ""): Html =>
  html`<tr class="${style}"><th scope="row">${heading}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>\n`;

const table = (headings: readonly Cell[], rows: readonly Html[]): Html =>
  html`<table><thead><tr>${headings.map((text) => html`<th scope="col">${text}</th>`)}</tr></thead><tbody>${rows}</tbody></table>`;

const exact = (text: string): Html => html`<span class="exact">${text}</span>`;
const amounts = (picoUsd: bigint | null): Cell[] =>
  picoUsd === null ? ["", "unpriced"] : [exact(usdText(picoUsd)), centsText(picoUsd)];

function chargeRow({ model, bucket, tool, quantity, ratePicoUsd, costPicoUsd }: ChargeLine): Html {
  const item = html`${ITEMS[bucket]} ${tool !== null && nameHtml(tool)}<small>${nameHtml(model)}</small>`;
  const [units, unit] = bucket === "tool" ? [1n, "a call"] : [1_000_000n, "a million"];
  const rate = ratePicoUsd === null ? "" : `${usdText(ratePicoUsd * units)} ${unit}`;
  return row([item, countText(quantity), rate, ...amounts(costPicoUsd)]);
}

function chargesTable({ charges: { lines, adjustments }, total }: StatementContent): Html {
  const adjustmentRows = adjustments.map(({ ended_at, reason, cost_pico_usd }) => {
    const picoUsd = BigInt(cost_pico_usd ?? 0);
    const item = html`${picoUsd < 0n ? "Credit" : "Correction"} of ${ended_at.slice(0, 10)}<small>${nameHtml(reason ?? "")}</small>`;
    return row([item, "", "", ...amounts(picoUsd)]);
  });
  const costs = [...lines.map((it) => it.costPicoUsd), ...adjustments.map((it) => it.cost_pico_usd)];
  const shownPicoUsd = costs.reduce<bigint>((sum, cost) => sum + roundToCents(BigInt(cost ?? 0)), 0n);
  const rounding = roundToCents(total.cost_pico_usd) - shownPicoUsd;
  return table(
    ["Item", "Quantity", "Unit rate", exact("Exact"), "Amount"],
    [
      ...lines.map(chargeRow),
      ...adjustmentRows,
      ...(rounding === 0n ? [] : [row(["Rounding", "", "", "", centsText(rounding)])]),
      row(["Total", "", "", ...amounts(total.cost_pico_usd)], "sum"),
    ],
  );
}

function notices({ summary, total }: StatementContent): Html[] {
  const unpriced = [
    roundsWithoutPrice(total) > 0 && pluralize(roundsWithoutPrice(total), "round"),
    total.unpriced_tool_calls > 0 && pluralize(total.unpriced_tool_calls, "tool call"),
  ].filter(Boolean);
  return [
    !findPeriod(summary).isFinal && "Provisional: the month had not ended when this was made.",
    unpriced.length > 0 && `The total leaves out ${unpriced.join(" and ")} with no price.`,
    inexactText(total),
  ].flatMap((text) => (text ? html`<p class="notice">${text}</p>` : []));
}

function budgetSection({ budget }: StatementSummary): Html {
  if (budget === null) return html`<p>This key has no budget.</p>`;
  const limits = [
    ["Money", budget.pico_usd, budget.spent_pico_usd, centsText],
    ["Tokens", budget.tokens, budget.spent_tokens, countText],
  ] as const;
  const rows = limits.flatMap(([name, limit, spent, format]) => {
    if (limit === null) return [];
    const share = BigInt(spent) < 0n ? "–" : shareText(BigInt(spent), BigInt(limit));
    return row([name, format(BigInt(limit)), format(BigInt(spent)), share]);
  });
  return html`${table(["Budget", `Limit, ${BUDGET_PER[budget.period]}`, `Spent ${SPENT_IN[budget.period]}`, "Used"], rows)}
<p>The limit is the one that was set when this statement was made.</p>`;
}

function refusalsSection({ key, refusals }: StatementSummary): Html {
  if (key === null) return html`<p>They are counted only for keys.</p>`;
  const rows = Object.entries(refusals).map(([code, count]) => row([REFUSED_FOR.get(code) ?? code, countText(count)]));
  return rows.length === 0 ? html`<p>None.</p>` : html`${table(["Cause", "Requests"], rows)}<p>They cost nothing.</p>`;
}

export function renderStatement(content: StatementContent): string {
  const { summary, charges, total, signedBy } = content;
  const { since, until } = findPeriod(summary);
  const month = DateTime.fromISO(since, { zone: "UTC", locale: "en-US" }).toFormat("MMMM yyyy");
  const { rounds, cost_pico_usd } = charges.unfinished;
  return String(html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Statement for ${month}: ${summary.key ?? "no key"}</title>
<style>${raw(STYLE)}</style>
</head>
<body><main>
<h1>Statement for ${month}</h1>
<dl>
<dt>Key</dt><dd>${nameHtml(summary.key)}</dd>
<dt>Period</dt><dd>From ${timeText(since, "UTC")} until ${timeText(until, "UTC")} UTC</dd>
<dt>Usage</dt><dd>${pluralize(total.runs, "run")}, ${pluralize(total.rounds, "round")}</dd>
<dt>Made</dt><dd>${timeText(summary.made_at, "UTC")} UTC</dd>
</dl>
<p class="total">Total, in US dollars <strong>${centsText(total.cost_pico_usd)}</strong></p>
${notices(content)}
<h2>Charges</h2>
${chargesTable(content)}
<p>The total is summed exactly, and rounded once.
${rounds > 0 && `It includes ${usdText(cost_pico_usd)} for ${pluralize(rounds, "round")} that did not finish, as when a client hangs up.`}</p>
<h2>Budget</h2>
${budgetSection(summary)}
<h2>Refused requests</h2>
${refusalsSection(summary)}
<h2>Checking this statement</h2>
<p>This page is not signed; the statement's <code>.jsonl</code> file is. <code>runtime audit check</code> compares that
file with your receipts, and with <code>--page</code> makes this page again from it.</p>
<dl>
<dt>Entries</dt><dd>${countText(summary.entries)}</dd>
<dt>Head</dt><dd><code>${summary.export_head}</code></dd>
<dt>Signed by</dt><dd><code>${signedBy}</code></dd>
</dl>
</main></body>
</html>
`);
}
