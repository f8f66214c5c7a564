/** What the ledger knows of a run. None of it is text of the user's or the model's. */
import type { Entry } from "../../store/entry.ts";
import type { Filter, LedgerReader } from "../../store/ledger-reader.ts";
import { toSums, type UsageSums } from "../daily/sums.ts";
import { addTallies, tallyEntry } from "../report/tally.ts";

export interface RunSummary extends Pick<Entry, "key" | "model" | "api" | "started_at" | "ended_at"> {
  readonly id: string;
  readonly object: "run";
  /** `unfinished`: its last round ran a tool, and no round has read the result. It is still running, or was stopped. */
  readonly status: Entry["outcome"] | "unfinished";
  readonly user: string | null;
  readonly project: string | null;
  /** Each is listed once, in the order of its first use. */
  readonly tools: readonly string[];
  readonly repairs: readonly string[];
  readonly usage: UsageSums;
}

export type RunEntries = readonly [Entry, ...Entry[]];

/** Each run's rounds, in order, by its id. An adjustment is no run. */
export async function readRunEntries(ledger: LedgerReader, filter: Filter): Promise<Map<string, RunEntries>> {
  const runs = new Map<string, [Entry, ...Entry[]]>();
  for await (const page of ledger.entries(filter)) {
    for (const entry of page.filter(({ kind }) => kind !== "adjustment")) {
      const earlier = runs.get(entry.run_id);
      if (earlier === undefined) runs.set(entry.run_id, [entry]);
      else earlier.push(entry);
    }
  }
  for (const entries of runs.values()) entries.sort((a, b) => a.round - b.round);
  return runs;
}

export function summariseRun(entries: RunEntries): RunSummary {
  const [first] = entries;
  const last = entries.at(-1) ?? first;
  return {
    id: first.run_id,
    object: "run",
    key: first.key,
    user: first.end_user ?? null,
    project: first.project ?? null,
    model: last.model,
    api: first.api,
    started_at: first.started_at,
    ended_at: last.ended_at,
    status: last.outcome === "completed" && last.tool_calls > 0 ? "unfinished" : last.outcome,
    tools: [...new Set(entries.flatMap(({ tool }) => tool ?? []))],
    repairs: [...new Set(entries.flatMap(({ repairs }) => repairs))],
    usage: toSums(entries.map(tallyEntry).reduce(addTallies)),
  };
}
