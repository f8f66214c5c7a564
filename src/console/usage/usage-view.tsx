import type { JSX } from "preact";
import type { Caller, UsageReport } from "../../api/console/wire.ts";
import type { DailyGroup } from "../../audit/daily/read.ts";
import type { Metric } from "../../audit/report/charts.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { withQuery } from "../api.ts";
import { formatCompact, formatShare, formatUsd } from "../format.ts";
import { Select, Switch } from "../parts/controls.tsx";
import { Bar, Cost, Money, sumSegments, Tile } from "../parts/figures.tsx";
import { Empty, Failure, Loading } from "../parts/states.tsx";
import { useResource } from "../resource.tsx";
import { changeQuery, linkTo, type RouteQuery } from "../route.tsx";
import { LedgerCheck, StatementForm } from "./audit.tsx";
import { GroupTable, PartTable } from "./breakdown.tsx";
import { Budgets } from "./budgets.tsx";
import { type DayRange, findDayRange, PERIOD_NAMES, type PeriodName, toTimeColumns } from "./periods.ts";
import { TimeChart } from "./time-chart.tsx";
import { measurePart, toUsageSegments, UsageLegend } from "./usage-parts.tsx";

const REFRESH_MS: number = 5000;
const GROUP_NAMES: Readonly<Record<DailyGroup, string>> = {
  key: "Key",
  user: "User",
  project: "Project",
  model: "Model",
};

export function UsageView({ query, caller }: { query: RouteQuery; caller: Caller }): JSX.Element {
  const period = Object.hasOwn(PERIOD_NAMES, query.period ?? "") ? (query.period as PeriodName) : "30-days";
  const range = findDayRange(period, caller.today);
  const { key, user, project, model } = query;
  const filters = { key, user, project, model };
  const by = query.by ?? (caller.admin && caller.name !== null ? "key" : "model");
  const path = withQuery("usage/report", { ...range, ...filters, by });
  const { body: report, earlier, error, reload } = useResource<UsageReport>(path, () => REFRESH_MS);
  // The last figures stay while the next load, so that the control that asked for them keeps the focus.
  const shown = report ?? (error ? undefined : earlier);
  return (
    <div class="page">
      <header class="page-heading">
        <h1>Usage</h1>
        {Object.entries(filters).map(
          ([name, value]) =>
            value && (
              <a key={name} class="chip" href={linkTo("usage", { ...query, [name]: undefined })} title="Remove">
                {name} <bdi>{value}</bdi> ×
              </a>
            ),
        )}
        <Select
          label="Period (UTC)"
          options={PERIOD_NAMES}
          value={period}
          onChange={(it) => changeQuery({ period: it })}
        />
      </header>
      {error && <Failure error={error} onRetry={reload} />}
      {!shown && !error && <Loading />}
      {shown?.complete === false && (
        <Loading>The server is still adding up its ledger, so these sums will grow.</Loading>
      )}
      {shown?.complete && shown.days.length === 0 && (
        <Empty title="No usage in this period">
          <p>
            Choose a longer one, or <a href={linkTo("try")}>ask the model something.</a>
          </p>
        </Empty>
      )}
      {shown && shown.days.length > 0 && (
        <div class="stack" aria-busy={report === undefined}>
          <Charts report={shown} range={range} query={{ ...query, by }} />
        </div>
      )}
      <div class="cards">
        {shown && <Budgets budgets={shown.budgets} />}
        <StatementForm caller={caller} />
        <LedgerCheck caller={caller} />
      </div>
    </div>
  );
}

function Charts({ report, range, query }: { report: UsageReport; range: DayRange; query: RouteQuery }): JSX.Element {
  const { total } = report;
  const hasCost = sumSegments(toUsageSegments(total, "cost")) > 0;
  const metric: Metric = hasCost && query.metric !== "tokens" ? "cost" : "tokens";
  const { key, user, project, model } = query;
  return (
    <>
      <Totals report={report} metric={metric} />
      <section class="card">
        <header>
          <h2>Over time</h2>
          <UsageLegend metric={metric} total={total} />
          {hasCost && (
            <Switch<Metric>
              label="What the charts show"
              options={{ cost: "Cost", tokens: "Tokens" }}
              value={metric}
              onChange={(it) => changeQuery({ metric: it })}
            />
          )}
        </header>
        <TimeChart columns={toTimeColumns(report.days, range)} metric={metric} />
      </section>
      <div class="split">
        <section class="card">
          <header>
            <h2>By</h2>
            <Switch
              label="Group by"
              options={GROUP_NAMES}
              value={query.by as DailyGroup}
              onChange={(by) => changeQuery({ by })}
            />
            <a class="aside" href={linkTo("runs", { ...range, timezone: "UTC", key, user, project, model })}>
              See the runs
            </a>
          </header>
          <GroupTable report={report} metric={metric} query={query} />
        </section>
        <section class="card">
          <h2>What it went to</h2>
          <Bar segments={toUsageSegments(total, metric)} />
          <PartTable total={total} metric={metric} />
          {total.billed_as_input > 0 && (
            <p class="soft">
              {countText(total.billed_as_input)} more tokens were cached, and billed as input under the cache rule.
              {hasCost && ` As cached they would have cost ${formatUsd(total.billed_as_input_pico_usd)} less.`}
            </p>
          )}
        </section>
      </div>
    </>
  );
}

function Totals({ report: { total }, metric }: { report: UsageReport; metric: Metric }): JSX.Element {
  // A provider's price cannot be divided among the parts.
  const shareMetric = total.provider > 0 ? "tokens" : metric;
  const whole = sumSegments(toUsageSegments(total, shareMetric));
  const [input, output] = [total.input_tokens, total.output_tokens];
  return (
    <>
      <dl class="tiles">
        <Tile name="Cost" note={`${pluralize(total.runs, "run")}, ${pluralize(total.rounds, "round")}`}>
          <Cost usage={total} />
        </Tile>
        <Tile name="Tokens" note={`${formatCompact(input)} in, ${formatCompact(output)} out`}>
          <span title={countText(input + output)}>{formatCompact(input + output)}</span>
        </Tile>
        <Tile name="Re-read context" note={`of ${shareMetric}`}>
          {formatShare(measurePart(total, "reread", shareMetric), whole)}
        </Tile>
        <Tile name="Cache saving" note={`on ${formatShare(total.saved, input)} of input`}>
          <Money picoUsd={total.unpriced_rounds + total.provider === total.rounds ? null : total.saved_pico_usd} />
        </Tile>
      </dl>
      {total.inexact_rounds > 0 && (
        <p class="notice">
          {countText(total.inexact_rounds)} of {pluralize(total.rounds, "round")} lack an exact count from their engine.
        </p>
      )}
    </>
  );
}
