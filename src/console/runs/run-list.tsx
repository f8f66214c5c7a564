import type { JSX } from "preact";
import type { Caller } from "../../api/console/wire.ts";
import { describeStatus } from "../../api/runs/labels.ts";
import type { ListedRun } from "../../api/runs/wire.ts";
import { countText } from "../../usage/count-text.ts";
import { withQuery } from "../api.ts";
import { formatMoment } from "../format.ts";
import { Bar, Cost, sumSegments } from "../parts/figures.tsx";
import { Empty, Failure, Loading } from "../parts/states.tsx";
import { useResource } from "../resource.tsx";
import { linkTo, linkToRun, type RouteQuery } from "../route.tsx";
import { toUsageSegments, UsageLegend } from "../usage/usage-parts.tsx";
import { RunFilters } from "./run-filters.tsx";

const PAGE_RUNS: string = "30";
const REFRESH_MS: number = 5000;

interface RunListPage {
  readonly data: readonly ListedRun[];
  readonly last_id: string;
  readonly has_more: boolean;
}

export function RunList({ query, caller }: { query: RouteQuery; caller: Caller }): JSX.Element {
  const isNarrowed = Object.keys(query).length > 0;
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const path = withQuery("runs", { timezone, ...query, limit: PAGE_RUNS });
  // A filter that few runs match reads the whole ledger, which is too much to repeat.
  const { body: page, error, reload } = useResource<RunListPage>(path, () => (isNarrowed ? undefined : REFRESH_MS));
  const showsKeys = caller.admin && caller.name !== null;
  return (
    <div class="page">
      <h1>Runs</h1>
      <RunFilters query={query} showsKeys={showsKeys} />
      {error && <Failure error={error} onRetry={reload} />}
      {!page && !error && <Loading />}
      {page?.data.length === 0 && (
        <Empty title={isNarrowed ? "No run matches" : "No runs yet"}>
          {isNarrowed ? (
            <a href={linkTo("runs")}>Clear the filters</a>
          ) : (
            <p>
              A run is listed once its first round has ended. <a href={linkTo("try")}>Ask the model something.</a>
            </p>
          )}
        </Empty>
      )}
      {page && page.data.length > 0 && <RunTable runs={page.data} showsKeys={showsKeys} />}
      <nav class="pages" aria-label="Pages">
        {query.after && <a href={linkTo("runs", { ...query, after: undefined })}>← Latest</a>}
        {page?.has_more && (
          <a href={linkTo("runs", { ...query, after: page.last_id })} onClick={() => scrollTo(0, 0)}>
            Earlier →
          </a>
        )}
      </nav>
    </div>
  );
}

function RunTable({ runs, showsKeys }: { runs: readonly ListedRun[]; showsKeys: boolean }): JSX.Element {
  const most = Math.max(...runs.map(({ usage }) => sumSegments(toUsageSegments(usage, "tokens"))));
  const rows = runs.map((run) => {
    const { usage } = run;
    const facts = [formatMoment(run.started_at), showsKeys && run.key, run.model, run.api, ...run.tools.slice(0, 3)];
    const flags = [...(run.status === "completed" ? [] : [describeStatus(run)]), ...run.repairs];
    return (
      <tr key={run.id}>
        <th scope="row">
          <a href={linkToRun(run.id)} class={run.title === null ? "untitled" : undefined}>
            <bdi>{run.title ?? run.id}</bdi>
          </a>
          <small>
            {flags.map((flag) => (
              <span key={flag} class="tag warn">
                {flag}
              </span>
            ))}
            {facts.filter(Boolean).join(" · ")}
          </small>
        </th>
        <td class="plot">
          <Bar segments={toUsageSegments(usage, "tokens")} whole={most} />
        </td>
        <td data-label={usage.rounds === 1 ? "round" : "rounds"}>{countText(usage.rounds)}</td>
        <td data-label="tokens">{countText(usage.input_tokens + usage.output_tokens)}</td>
        <td class="price">
          <Cost usage={usage} />
        </td>
      </tr>
    );
  });
  return (
    <section class="card">
      <UsageLegend metric="tokens" />
      <table class="rows" aria-label="Runs">
        <thead>
          <tr>
            <th>Run</th>
            <td />
            <th>Rounds</th>
            <th>Tokens</th>
            <th>Cost</th>
          </tr>
        </thead>
        <tbody>{rows}</tbody>
      </table>
    </section>
  );
}
