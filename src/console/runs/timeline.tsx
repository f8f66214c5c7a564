/** A run's rounds on one scale. A round's prompt and output become the start of the next one's prompt, as stairs. */
import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { listOddities } from "../../api/runs/labels.ts";
import type { WireRound } from "../../api/runs/wire.ts";
import { countText } from "../../usage/count-text.ts";
import { axisTicks, formatDuration, toPercent } from "../format.ts";
import { Bar, type BarSegment, Money, sumSegments } from "../parts/figures.tsx";
import { type Measure, measureRound, TICK_FORMATS } from "./measures.ts";

/** With more rounds than fit the list, all of them are also drawn side by side. */
const LISTED_AT_ONCE: number = 9;
const GIST_CHARACTERS: number = 120;

interface TimelineProps {
  readonly rounds: readonly WireRound[];
  readonly measure: Measure;
  readonly selected: number;
  onSelect(index: number): void;
}

export function Timeline({ rounds, measure, selected, onSelect }: TimelineProps): JSX.Element {
  const bars = useMemo(() => rounds.map((round) => measureRound(round, measure)), [rounds, measure]);
  const most = Math.max(...bars.map(sumSegments));
  const ticks = axisTicks(most, measure === "cost" ? 3 : 5);
  const whole = ticks.at(-1) as number;
  const list = useRef<HTMLFieldSetElement>(null);
  useEffect(() => revealRow(list.current, selected), [selected]);

  return (
    <div class="timeline">
      {rounds.length > LISTED_AT_ONCE && <Overview {...{ rounds, bars, most, selected, onSelect }} />}
      <div class="round-row heading" aria-hidden="true">
        <span class="gist">Round</span>
        <span class="axis">
          {ticks.map((tick) => (
            <span key={tick} style={{ left: toPercent(tick, whole) }}>
              {tick === 0 ? 0 : TICK_FORMATS[measure](tick)}
            </span>
          ))}
        </span>
        <span class="count">{measure === "time" ? "Time" : "In → out"}</span>
        <span class="price">Cost</span>
      </div>
      <fieldset class="round-rows" aria-label="Rounds" ref={list} style={{ "--step": toPercent(1, ticks.length - 1) }}>
        {rounds.map((round, index) => {
          const { entry } = round;
          const segments = bars[index] as BarSegment[];
          const counts = [entry.input_tokens, entry.output_tokens].map((it) => (it === null ? "?" : countText(it)));
          return (
            <label key={entry.round} class="round-row">
              <input type="radio" name="round" checked={index === selected} onChange={() => onSelect(index)} />
              <Gist round={round} />
              <Bar segments={segments} whole={whole} />
              <span class="count">
                {measure === "time" ? formatDuration(sumSegments(segments)) : counts.join(" → ")}
              </span>
              <span class="price">
                {entry.source === "unknown" ? "unknown" : <Money picoUsd={entry.cost_pico_usd} />}
              </span>
            </label>
          );
        })}
      </fieldset>
    </div>
  );
}

/** Scrolls the list alone. `scrollIntoView` would move the page too. */
function revealRow(list: HTMLElement | null, index: number): void {
  const row = list?.children[index] as HTMLElement | undefined;
  if (!list || !row) return;
  const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
}

function Gist({ round: { entry, text } }: { round: WireRound }): JSX.Element {
  const said = text?.messages.findLast(({ type }) => type !== "result");
  const hasFailed = text?.messages.some((message) => message.type === "result" && message.failed);
  const action = entry.tool ?? (entry.kind !== "compaction" && entry.final_tokens ? "answer" : undefined);
  return (
    <span class="gist">
      <span class="number">{entry.round}</span>
      {action && <bdi class="action">{action}</bdi>}
      {[...listOddities(entry).filter((it) => !it.endsWith(" counts")), ...entry.repairs].map((flag) => (
        <span key={flag} class="tag warn">
          {flag}
        </span>
      ))}
      {hasFailed && <span class="tag warn">error</span>}
      <bdi class="said">{said?.text.slice(0, GIST_CHARACTERS)}</bdi>
    </span>
  );
}

type OverviewProps = Omit<TimelineProps, "measure"> & { bars: readonly BarSegment[][]; most: number };

/** For the pointer only: the list below has the same rounds for the keyboard. */
function Overview({ rounds, bars, most, selected, onSelect }: OverviewProps): JSX.Element {
  return (
    <div class="overview" aria-hidden="true">
      {rounds.map(({ entry }, index) => (
        <button
          key={entry.round}
          type="button"
          tabIndex={-1}
          title={[`Round ${entry.round}`, ...listOddities(entry), ...entry.repairs].join(", ")}
          class={`${index === selected ? "selected" : ""} ${entry.repairs.length > 0 || entry.prompt_change ? "marked" : ""}`}
          onClick={() => onSelect(index)}
        >
          <Bar segments={bars[index] as BarSegment[]} whole={most} direction="up" />
        </button>
      ))}
    </div>
  );
}
