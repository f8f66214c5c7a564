/** A cause is named only if counting the ledger's rounds with that mistake gives exactly the file's figures. */
import { agrees, type Figures, type FileFigures, type Measure } from "./figures.ts";
import { isGeneration, type LedgerRound, lastRound } from "./runs.ts";

export const CAUSES = {
  first_round_only: "first round only",
  last_round_only: "last round only",
  hang_ups_missing: "hang-ups missing",
  failures_missing: "failed runs missing",
  cache_counted_twice: "cache counted twice",
  cache_left_out: "cached tokens left out of input",
  cache_ignored: "cached tokens taken as fresh",
  other_cache_rule: "the other cache rule",
  reasoning_left_out: "reasoning left out",
  reasoning_added_twice: "reasoning added twice",
  tool_fees: "our own tool fees",
  listed_twice: "listed more than once",
  not_reported: "not reported at the time",
  other_prices: "other prices",
  unpriced: "no price in the ledger",
} as const;
export type Cause = keyof typeof CAUSES;

/** `rounds` counts only the rounds that generated tokens. */
export type RoundSums = Figures & { readonly rounds: number };

export function sumRounds(
  rounds: readonly LedgerRound[],
  isCounted: (round: LedgerRound) => boolean = () => true,
): RoundSums {
  const sum = { requests: 0, rounds: 0, input: 0, cached: 0, output: 0, reasoning: 0, total: 0, cost: 0n, unpriced: 0 };
  for (const round of rounds) {
    sum.requests += round.number === 1 ? 1 : 0;
    if (!isCounted(round)) continue;
    sum.rounds += isGeneration(round) ? 1 : 0;
    sum.input += round.input;
    sum.cached += round.cached;
    sum.output += round.output;
    sum.reasoning += round.reasoning;
    sum.total += round.input + round.output;
    sum.cost += round.cost ?? 0n;
    sum.unpriced += round.cost === null ? 1 : 0;
  }
  return sum;
}

type Omission = readonly [causes: readonly Cause[], keeps: (round: LedgerRound) => boolean];

const hasHungUp = ({ run }: LedgerRound): boolean => run.rounds.some(({ outcome }) => outcome === "cancelled");
const hasFailed = ({ run }: LedgerRound): boolean =>
  run.rounds.some(({ outcome }) => outcome === "failed" || outcome === "interrupted");

const ENDINGS: readonly Omission[] = [
  [[], () => true],
  [["hang_ups_missing"], (round) => !hasHungUp(round)],
  [["hang_ups_missing"], (round) => round.outcome !== "cancelled"],
  [["failures_missing"], (round) => !hasFailed(round)],
  [["hang_ups_missing", "failures_missing"], (round) => !hasHungUp(round) && !hasFailed(round)],
];
const PLACES: readonly Omission[] = [
  [[], () => true],
  [["first_round_only"], (round) => round.number === 1],
  [["last_round_only"], (round) => round === lastRound(round.run)],
];

/** A way to miscount: which of a round's tokens it affects, and how each such token changes the counts and cost. */
interface Miscount {
  readonly cause: Cause;
  readonly tokens: (round: LedgerRound) => number;
  readonly moves: Readonly<Partial<Record<"input" | "cached" | "output" | "reasoning", 1 | -1>>>;
  readonly rate: (rates: LedgerRound["rates"]) => bigint;
}

const cached = (round: LedgerRound): number => round.cached;
const reasoning = (round: LedgerRound): number => round.reasoning;

/** A file makes at most one mistake of each list. */
const MISCOUNTS: readonly (readonly Miscount[])[] = [
  [
    { cause: "cache_counted_twice", tokens: cached, moves: { input: 1 }, rate: (rates) => rates.input },
    { cause: "cache_ignored", tokens: cached, moves: { cached: -1 }, rate: (rates) => rates.input - rates.cached },
    { cause: "cache_left_out", tokens: cached, moves: { input: -1, cached: -1 }, rate: (rates) => -rates.cached },
    {
      cause: "other_cache_rule",
      tokens: (round) => round.otherCached - round.cached,
      moves: { cached: 1 },
      rate: (rates) => rates.cached - rates.input,
    },
  ],
  [
    {
      cause: "reasoning_left_out",
      tokens: reasoning,
      moves: { output: -1, reasoning: -1 },
      rate: (rates) => -rates.reasoning,
    },
    { cause: "reasoning_added_twice", tokens: reasoning, moves: { output: 1 }, rate: (rates) => rates.reasoning },
  ],
  [{ cause: "tool_fees", tokens: (round) => round.paidCalls, moves: {}, rate: (rates) => -rates.tool }],
];

/** The figures that a file would show for some rounds if it made these mistakes. */
export interface Hypothesis {
  readonly causes: readonly Cause[];
  /** With rounds left out, and nothing miscounted. */
  readonly kept: RoundSums;
  readonly miscounted: RoundSums;
}

function miscounted(
  versions: readonly Hypothesis[],
  rounds: readonly LedgerRound[],
  { cause, tokens, moves, rate }: Miscount,
): Hypothesis[] {
  if (rounds.every((round) => tokens(round) === 0)) return [];
  const count = rounds.reduce((sum, round) => sum + tokens(round), 0);
  const cost = rounds.reduce((sum, round) => sum + BigInt(tokens(round)) * rate(round.rates), 0n);
  const { input = 0, cached = 0, output = 0, reasoning = 0 } = moves;
  return versions.map(({ causes, kept, miscounted: was }) => ({
    causes: [...causes, cause],
    kept,
    miscounted: {
      requests: was.requests,
      rounds: was.rounds,
      input: was.input + input * count,
      cached: was.cached + cached * count,
      output: was.output + output * count,
      reasoning: was.reasoning + reasoning * count,
      total: was.total + (input + output) * count,
      cost: was.cost + cost,
      unpriced: was.unpriced,
    },
  }));
}

/** Tries each combination of causes, sorted by fewest causes. A cause that would change nothing is skipped. */
export function listHypotheses(all: readonly LedgerRound[]): Hypothesis[] {
  const found: Hypothesis[] = [];
  for (const [ending, survives] of ENDINGS) {
    const survivors = all.filter(survives);
    if (ending.length > 0 && survivors.length === all.length) continue;
    for (const [place, isCounted] of PLACES) {
      const rounds = survivors.filter(isCounted);
      if (place.length > 0 && rounds.length === survivors.length) continue;
      const kept = sumRounds(survivors, isCounted);
      let versions: Hypothesis[] = [{ causes: [...place, ...ending], kept, miscounted: kept }];
      for (const choices of MISCOUNTS)
        versions = versions.concat(...choices.map((each) => miscounted(versions, rounds, each)));
      found.push(...versions);
    }
  }
  return found.sort((a, b) => a.causes.length - b.causes.length);
}

/** The causes that explain why the file's figures differ from the rounds'. Empty if none fits. */
export function findCauses(file: FileFigures, rounds: readonly LedgerRound[], measures: readonly Measure[]): Cause[] {
  const versions = listHypotheses(rounds);
  // A miscount need not reach every figure: a file may count the cache rightly, and still charge for it twice.
  const fitting = (these: readonly Measure[]): Hypothesis | undefined =>
    versions.find(({ kept, miscounted }) =>
      these.every((each) => agrees(file, miscounted, each) || agrees(file, kept, each)),
    );
  const whole = fitting(measures);
  if (whole !== undefined) return [...whole.causes];
  const counts = measures.filter((measure) => measure !== "cost");
  const apartFromCost = fitting(counts);
  const ours = sumRounds(rounds);
  if (apartFromCost === undefined) return [];
  if (agrees(file, ours, "cost")) return [...apartFromCost.causes];
  if (ours.unpriced > 0) return [...apartFromCost.causes, "unpriced"];
  const hasTokens = counts.includes("total") || (counts.includes("input") && counts.includes("output"));
  return hasTokens && file.unpriced === 0 ? [...apartFromCost.causes, "other_prices"] : [...apartFromCost.causes];
}
