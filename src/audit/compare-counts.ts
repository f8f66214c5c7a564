/** Compares a provider's token counts with our own count of the same prompts and text. */
import type { Entry } from "../store/entry.ts";

const LISTED_ROUNDS: number = 10;

/** Two counts agree if they differ by at most `percent` plus `tokens`. */
export interface Tolerance {
  readonly percent: number;
  /** Allows for what a provider counts but never sends: headers, stop tokens, and differences in its template. */
  readonly tokens: number;
}

const COUNTS = ["input_tokens", "own_input_tokens", "output_tokens", "own_output_tokens"] as const;
export type Counts = Record<(typeof COUNTS)[number], number>;

export type ModelCounts = Counts & { readonly model: string; rounds: number; rounds_off: number };
export type OutlierRound = Counts & Pick<Entry, "run_id" | "round" | "model" | "ended_at">;

export interface Comparison {
  readonly models: readonly ModelCounts[];
  /** The worst first. */
  readonly furthest_off: readonly OutlierRound[];
}

/** By how many tokens the two counts differ beyond the tolerance. */
function excessTokens(counts: Counts, { percent, tokens }: Tolerance): number {
  const beyond = (given: number, own: number): number =>
    Math.max(0, Math.abs(given - own) - tokens - (own * percent) / 100);
  return beyond(counts.input_tokens, counts.own_input_tokens) + beyond(counts.output_tokens, counts.own_output_tokens);
}

export async function compareCounts(pages: AsyncIterable<readonly Entry[]>, leeway: Tolerance): Promise<Comparison> {
  const models = new Map<string, ModelCounts>();
  const pickCounts = (entry?: Entry): Counts =>
    Object.fromEntries(COUNTS.map((field) => [field, entry?.[field] ?? 0])) as Counts;
  let worst: OutlierRound[] = [];
  for await (const page of pages) {
    for (const entry of page.filter(({ source }) => source === "upstream")) {
      const { run_id, round, model, ended_at } = entry;
      const counts = pickCounts(entry);
      const sum = models.get(model) ?? { model, rounds: 0, rounds_off: 0, ...pickCounts() };
      models.set(model, sum);
      sum.rounds += 1;
      for (const field of COUNTS) sum[field] += counts[field];
      if (excessTokens(counts, leeway) === 0) continue;
      sum.rounds_off += 1;
      worst.push({ run_id, round, model, ended_at, ...counts });
    }
    worst = worst.sort((a, b) => excessTokens(b, leeway) - excessTokens(a, leeway)).slice(0, LISTED_ROUNDS);
  }
  return { models: [...models.values()].sort((a, b) => a.model.localeCompare(b.model)), furthest_off: worst };
}
