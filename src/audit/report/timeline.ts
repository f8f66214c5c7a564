import type { DateTime } from "luxon";
import type { Filter, LedgerReader } from "../../store/ledger-reader.ts";
import { parseEndTime } from "../../usage/period.ts";
import { addTallies, EMPTY, type Tally } from "./tally.ts";

const UNITS = ["minute", "hour", "day", "week", "month", "year"] as const;
export type Unit = (typeof UNITS)[number];

/** Enough to show three months by day, and few enough for the columns to fit on a phone. */
const MAX_STEPS: number = 93;

/** `start` is in the report's time zone, with its offset. */
export type Step = Tally & { readonly start: string };

/** Tallies from the first round to the last, in the finest unit that fits. Steps without rounds are there too. */
export class Timeline {
  readonly unit: Unit;
  readonly #steps: { readonly start: DateTime; readonly since: string; tally: Tally }[];

  static async of(ledger: LedgerReader, filter: Filter, zone: string): Promise<Timeline> {
    const first = await ledger.firstTime(filter);
    if (first === undefined) return new Timeline("day", []);
    let last = first;
    for await (const page of ledger.entries({ ...filter, runIds: await ledger.latestRuns(filter, 1) }))
      for (const { ended_at } of page) if (ended_at > last) last = ended_at;

    const [from, to] = [parseEndTime(first, zone), parseEndTime(last, zone)];
    const count = (unit: Unit): number => Math.round(to.startOf(unit).diff(from.startOf(unit), unit).as(unit)) + 1;
    const unit = UNITS.find((each) => count(each) <= MAX_STEPS) ?? "year";
    const stepStart = (_: unknown, index: number): DateTime => from.plus({ [unit]: index }).startOf(unit);
    return new Timeline(unit, Array.from({ length: count(unit) }, stepStart));
  }

  private constructor(unit: Unit, starts: readonly DateTime[]) {
    this.unit = unit;
    this.#steps = starts.map((start) => ({ start, since: start.toJSDate().toISOString(), tally: EMPTY }));
  }

  add(endedAt: string, tally: Tally): void {
    const step = this.#steps.findLast(({ since }) => since <= endedAt);
    if (step !== undefined) step.tally = addTallies(step.tally, tally);
  }

  steps(): Step[] {
    return this.#steps.map(({ start, tally }) => ({
      start: start.toISO({ suppressMilliseconds: true }) as string,
      ...tally,
    }));
  }
}
