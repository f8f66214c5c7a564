/** What is compared. On both sides input includes the cached tokens, and output the reasoning. */
export const COUNTS = ["requests", "input", "cached", "output", "reasoning", "total"] as const;
export type Count = (typeof COUNTS)[number];
export type Measure = Count | "cost";

export interface Figures extends Readonly<Record<Count, number>> {
  /** Picodollars, summed over the rows or rounds that have a cost. */
  readonly cost: bigint;
  /** How many rows or rounds have no cost. */
  readonly unpriced: number;
}

export interface FileFigures extends Figures {
  /** The largest error in `cost` that the file's rounding can explain. */
  readonly slackPicoUsd: bigint;
}

export const NONE: FileFigures = {
  ...{ requests: 0, input: 0, cached: 0, output: 0, reasoning: 0, total: 0 },
  ...{ cost: 0n, unpriced: 0, slackPicoUsd: 0n },
};

export const sumRows = (rows: readonly FileFigures[]): FileFigures =>
  rows.reduce(
    (a, b) => ({
      requests: a.requests + b.requests,
      input: a.input + b.input,
      cached: a.cached + b.cached,
      output: a.output + b.output,
      reasoning: a.reasoning + b.reasoning,
      total: a.total + b.total,
      cost: a.cost + b.cost,
      unpriced: a.unpriced + b.unpriced,
      slackPicoUsd: a.slackPicoUsd + b.slackPicoUsd,
    }),
    NONE,
  );

export function agrees(file: FileFigures, ours: Figures & { readonly rounds: number }, measure: Measure): boolean {
  // To a provider behind this server, each round is a request.
  if (measure === "requests") return file.requests === ours.requests || file.requests === ours.rounds;
  if (measure !== "cost") return file[measure] === ours[measure];
  // If the ledger has no price, any cost in the file disagrees with it, even zero.
  if (ours.unpriced > 0 && file.unpriced === 0) return false;
  return file.cost - ours.cost <= file.slackPicoUsd && ours.cost - file.cost <= file.slackPicoUsd;
}

export const hasUsage = (figures: Figures): boolean =>
  figures.cost !== 0n || COUNTS.some((count) => figures[count] > 0);
