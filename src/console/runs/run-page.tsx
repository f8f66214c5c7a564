import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Caller } from "../../api/console/wire.ts";
import { describeStatus, listEndings } from "../../api/runs/labels.ts";
import type { WireRun } from "../../api/runs/wire.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { formatDuration, formatMoment } from "../format.ts";
import { Switch } from "../parts/controls.tsx";
import { Cost, Tile } from "../parts/figures.tsx";
import { Message } from "../parts/message.tsx";
import { Failure, Loading } from "../parts/states.tsx";
import { useResource } from "../resource.tsx";
import { linkTo, linkToRun } from "../route.tsx";
import { RoundLegend } from "./legend.tsx";
import type { Measure } from "./measures.ts";
import { RoundDetail } from "./round-detail.tsx";
import { Timeline } from "./timeline.tsx";

const REFRESH_MS: number = 2000;

const UNFINISHED: string = "No round has read the last tool's result. The run is still going, or it was stopped there.";

const refreshWhileRunning = ({ status }: WireRun): number | undefined =>
  status === "in_progress" || status === "unfinished" ? REFRESH_MS : undefined;

export function RunPage({ id, caller }: { id: string; caller: Caller }): JSX.Element {
  const { body: run, error, reload } = useResource<WireRun>(`runs/${encodeURIComponent(id)}`, refreshWhileRunning);
  return (
    <div class="page">
      <a class="back" href={linkTo("runs")}>
        ← All runs
      </a>
      {error && <Failure error={error} onRetry={reload} />}
      {run ? <Run run={run} caller={caller} /> : !error && <Loading />}
    </div>
  );
}

function Run({ run, caller }: { run: WireRun; caller: Caller }): JSX.Element {
  const { rounds, usage, messages } = run;
  const [selected, setSelected] = useState(rounds.length - 1);
  const [measure, setMeasure] = useState<Measure>("tokens");
  const measures = { tokens: "Tokens", ...(usage.cost_pico_usd !== "0" && { cost: "Cost" }), time: "Time" };
  const notes = [
    ...listEndings(run.response),
    run.status === "unfinished" ? UNFINISHED : undefined,
    explainMissingText(run, caller),
  ];
  return (
    <>
      <RunHeading run={run} />
      {notes.filter(Boolean).map((note) => (
        <p key={note} class="notice">
          {note}
        </p>
      ))}
      <section class="card rounds">
        <header>
          <h2>Rounds</h2>
          <Switch<Measure> label="What the bars show" options={measures} value={measure} onChange={setMeasure} />
        </header>
        <RoundLegend rounds={rounds} measure={measure} />
        <Timeline rounds={rounds} measure={measure} selected={selected} onSelect={setSelected} />
      </section>
      <RoundDetail key={selected} rounds={rounds} index={selected} />
      {messages && messages.length > 0 && (
        <section class="card">
          <h2>Output</h2>
          <div class="messages">
            {messages.map((message, at) => (
              <Message key={at} message={message} />
            ))}
          </div>
        </section>
      )}
    </>
  );
}

function explainMissingText({ response, messages, key }: WireRun, caller: Caller): string | undefined {
  if (key !== caller.name) return "This run is another key's, so you see its counts and none of its text.";
  if (response === null) return "This run is not stored, so there are only its ledger entries.";
  if (response.status === "in_progress") return "This run is in progress. Its text is stored when it ends.";
  if (messages === null) return undefined;
  return "The text of its rounds was not recorded, or this server hides reasoning. Its output is below.";
}

function RunHeading({ run }: { run: WireRun }): JSX.Element {
  const { usage, rounds, response } = run;
  const status = describeStatus(run);
  const facts = Object.entries({ model: run.model, API: run.api, key: run.key, user: run.user, project: run.project });
  const context = rounds.at(-1)?.entry.context_tokens;
  return (
    <>
      <div>
        <h1 class="run-title">
          <bdi>{run.title ?? "Run"}</bdi>
        </h1>
        <p class="facts">
          <span class={`tag ${status === "completed" ? "good" : "warn"}`}>{status}</span>
          <time dateTime={run.started_at}>{formatMoment(run.started_at)}</time>
          {facts.map(
            ([name, value]) =>
              value && (
                <span key={name}>
                  {name} <bdi>{value}</bdi>
                </span>
              ),
          )}
          <code>{run.id}</code>
          {response?.previous_response_id && <a href={linkToRun(response.previous_response_id)}>Previous turn</a>}
        </p>
      </div>
      <dl class="tiles">
        <Tile name="Cost" note={`${pluralize(usage.rounds, "round")}, ${pluralize(usage.tool_calls, "tool call")}`}>
          <Cost usage={usage} />
        </Tile>
        <Tile name="Input tokens" note={`${countText(usage.cached_tokens)} billed as cached`}>
          {countText(usage.input_tokens)}
        </Tile>
        <Tile name="Output tokens" note={`${countText(usage.reasoning)} of reasoning`}>
          {countText(usage.output_tokens)}
        </Tile>
        <Tile name="Time" note={context ? `${countText(context)} tokens in context` : ""}>
          {formatDuration(Date.parse(run.ended_at) - Date.parse(run.started_at))}
        </Tile>
      </dl>
    </>
  );
}
