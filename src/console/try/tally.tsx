/** The conversation's rounds, adding up as they end. */
import type { JSX } from "preact";
import type { CostSums } from "../../api/runs/labels.ts";
import type { WireRun } from "../../api/runs/wire.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { formatShare } from "../format.ts";
import { Bar, Cost, Money, sumSegments, Tile } from "../parts/figures.tsx";
import { linkToRun } from "../route.tsx";
import { RoundLegend } from "../runs/legend.tsx";
import { measureRound } from "../runs/measures.ts";

function addCosts(runs: readonly WireRun[]): CostSums {
  const add = (name: keyof CostSums): bigint => runs.reduce((sum, { usage }) => sum + BigInt(usage[name]), 0n);
  return {
    rounds: Number(add("rounds")),
    unpriced_rounds: Number(add("unpriced_rounds")),
    unpriced_tool_calls: Number(add("unpriced_tool_calls")),
    cost_pico_usd: String(add("cost_pico_usd")),
  };
}

export function RunningTally({
  runs,
  contextTokens,
}: {
  runs: readonly WireRun[];
  contextTokens: number;
}): JSX.Element {
  const rounds = runs.flatMap((run) => run.rounds);
  const most = Math.max(...rounds.map((round) => sumSegments(measureRound(round, "tokens"))));
  const filled = rounds.at(-1)?.entry.context_tokens ?? 0;
  return (
    <section class="card tally" aria-label="Rounds so far">
      <h2>Rounds</h2>
      <dl class="tiles">
        <Tile name="Cost" note={pluralize(rounds.length, "round")}>
          <Cost usage={addCosts(runs)} />
        </Tile>
        <Tile name="Context" note={`${formatShare(filled, contextTokens)} of ${countText(contextTokens)}`}>
          {countText(filled)}
        </Tile>
      </dl>
      {runs.length === 0 && <p class="soft">Each round appears here as it ends, with its tokens and its cost.</p>}
      <RoundLegend rounds={rounds} measure="tokens" />
      {runs.toReversed().map((run) => (
        <a key={run.id} class="small-run" href={linkToRun(run.id)} title="Open this run">
          <span class="small-title">
            <bdi>{run.title}</bdi>
            <span>Open →</span>
          </span>
          {run.rounds.map((round) => (
            <span key={round.entry.round} class="small-round">
              <span class="number">{round.entry.round}</span>
              <Bar segments={measureRound(round, "tokens")} whole={most} />
              <Money picoUsd={round.entry.cost_pico_usd} />
            </span>
          ))}
        </a>
      ))}
    </section>
  );
}
