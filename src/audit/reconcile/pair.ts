/** Finds the runs of rows that do not carry our ids, by their counts and times. */
import { listHypotheses, sumRounds } from "./causes.ts";
import type { Figures, Measure } from "./figures.ts";
import { isGeneration, type LedgerRound, type LedgerRun, lastRound } from "./runs.ts";
import type { Row } from "./statement.ts";
import type { Interval } from "./times.ts";

/** A run or a round that one row may describe. */
interface Candidate extends Interval {
  readonly subject: LedgerRun | LedgerRound;
  readonly run: LedgerRun;
}

interface Pass {
  readonly by: readonly Measure[];
  readonly offers: (run: LedgerRun) => [Candidate, Figures][];
}

const whole = (run: LedgerRun): Candidate => ({ subject: run, run, startMs: run.startMs, endMs: lastRound(run).endMs });
const asRun = (run: LedgerRun): [Candidate, Figures][] => [[whole(run), sumRounds(run.rounds)]];
const asRounds = (run: LedgerRun, isOffered: (round: LedgerRound) => boolean = isGeneration): [Candidate, Figures][] =>
  run.rounds.flatMap((round, index): [Candidate, Figures][] => {
    const startMs = run.rounds[index - 1]?.endMs ?? run.startMs;
    return isOffered(round) ? [[{ subject: round, run, startMs, endMs: round.endMs }, sumRounds([round])]] : [];
  });
const asMiscounted = (run: LedgerRun): [Candidate, Figures][] =>
  listHypotheses(run.rounds).map(({ miscounted }) => [whole(run), miscounted]);

/** The strictest passes come first, so that a loose match cannot take a run from a row that fits it exactly. */
function passesFor(measures: readonly Measure[]): Pass[] {
  const tokens = measures.filter((measure) => measure !== "cost");
  const sizes = measures.filter((measure) => measure === "input" || measure === "output");
  if (tokens.length === 0) return [["cost" as const], []].map((by) => ({ by, offers: asRun }));
  return [
    { by: tokens, offers: asRun },
    { by: tokens, offers: asRounds },
    { by: sizes.length > 0 ? sizes : tokens, offers: asMiscounted },
    { by: sizes.length > 0 ? sizes : tokens, offers: asRounds },
    ...sizes.map((size) => ({ by: [size], offers: asRun })),
    // A round with no reported counts can be matched only by its time.
    { by: [], offers: (run) => asRounds(run, ({ unreported }) => unreported.includes("input")) },
  ];
}

/** Maps each matched row to its run. Rows share a run only if each matches a different round of it. */
export function pair(
  rows: readonly Row[],
  runs: readonly LedgerRun[],
  measures: readonly Measure[],
  windowMs: number,
  roundsTaken: Iterable<LedgerRound>,
): Map<Row, LedgerRun> {
  const pairs = new Map<Row, LedgerRun>();
  const taken = new Set<LedgerRun | LedgerRound>(roundsTaken);
  const isFree = ({ subject, run }: Candidate): boolean =>
    !taken.has(run) && (subject === run ? !run.rounds.some((round) => taken.has(round)) : !taken.has(subject));
  let waiting = rows.toSorted((a, b) => a.startMs - b.startMs || 0);

  for (const { by, offers } of passesFor(measures)) {
    if (waiting.length === 0) break;
    const countsKey = (figures: Figures): string => by.map((measure) => figures[measure]).join();
    const queues = new Map(waiting.map((row): [string, Candidate[]] => [countsKey(row), []]));
    for (const run of runs.filter((each) => !taken.has(each)))
      for (const [candidate, figures] of offers(run)) queues.get(countsKey(figures))?.push(candidate);
    for (const queue of queues.values()) queue.sort((a, b) => a.startMs - b.startMs);

    // Among runs with equal counts, the closer in time wins. Rows and queues are in order, so each sweep is linear.
    for (const slackMs of new Set([0, Math.min(1000, windowMs), windowMs])) {
      const heads = new Map<Candidate[], number>();
      waiting = waiting.filter((row) => {
        const queue = queues.get(countsKey(row)) as Candidate[];
        const isPast = (each: Candidate | undefined): boolean =>
          each !== undefined && (!isFree(each) || each.endMs + slackMs < row.startMs);
        let head = heads.get(queue) ?? 0;
        while (isPast(queue[head])) head += 1;
        heads.set(queue, head);
        const candidate = queue[head];
        if (candidate === undefined || candidate.startMs - slackMs >= row.endMs) return true;
        taken.add(candidate.subject);
        pairs.set(row, candidate.run);
        return false;
      });
    }
  }
  return pairs;
}
