/** Flags totals that include rounds without exact counts. An exact total has no `inexact` field. */
import type { Database } from "../store/database.ts";
import type { Filter, Grouping, GroupValues, Inexact, LedgerReader, Totals } from "../store/ledger-reader.ts";
import { inexactRounds } from "../store/ledger-reader.ts";
import { pluralize } from "./count-text.ts";

export type FlaggedTotals = Totals & { readonly inexact?: Inexact };

export interface LedgerAccess {
  readonly ledger: LedgerReader;
  readonly database: Database;
}

/** Classifies, by their source, rounds whose cached tokens are unknown. */
export const classifyInexact = (source: string, rounds: number): Inexact => ({
  retokenized_rounds: source === "retokenized" ? rounds : 0,
  unknown_rounds: source === "unknown" ? rounds : 0,
  unknown_cached_rounds: source === "retokenized" || source === "unknown" ? 0 : rounds,
});

export const addInexact = (a: Inexact | undefined, b: Inexact | undefined): Inexact | undefined =>
  a === undefined || b === undefined
    ? (a ?? b)
    : {
        retokenized_rounds: a.retokenized_rounds + b.retokenized_rounds,
        unknown_rounds: a.unknown_rounds + b.unknown_rounds,
        unknown_cached_rounds: a.unknown_cached_rounds + b.unknown_cached_rounds,
      };

export async function flaggedTotals<By extends Grouping>(
  { ledger, database }: LedgerAccess,
  filter: Filter,
  by: readonly By[],
): Promise<(FlaggedTotals & GroupValues<By>)[]> {
  const [rows, found] = await Promise.all([ledger.totals(filter, by), inexactRounds(database, filter, by)]);
  const groupKey = (row: GroupValues<By>): string => JSON.stringify(by.map((field) => row[field]));
  const flags = new Map<string, Inexact | undefined>();
  for (const row of found)
    flags.set(groupKey(row), addInexact(flags.get(groupKey(row)), classifyInexact(row.source, row.rounds)));
  return rows.map((row) => ({ ...row, inexact: flags.get(groupKey(row)) }));
}

/** A round whose counts are unknown has no cost, whether or not its model has a price. */
export const roundsWithoutPrice = ({ unpriced_rounds, inexact }: FlaggedTotals): number =>
  unpriced_rounds - (inexact?.unknown_rounds ?? 0);

export function inexactText({ inexact }: FlaggedTotals): string | undefined {
  if (inexact === undefined) return undefined;
  const kinds = [
    [inexact.unknown_rounds, "with unknown counts, left out"],
    [inexact.retokenized_rounds, "counted from text"],
    [inexact.unknown_cached_rounds, "with unknown cached tokens, billed as uncached"],
  ] as const;
  const found = kinds.filter(([rounds]) => rounds > 0).map(([rounds, kind]) => `${pluralize(rounds, "round")} ${kind}`);
  return `Not exact: ${found.join("; ")}.`;
}
