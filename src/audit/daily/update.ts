/**
 * Keeps `usage_days`, the ledger's sums by day, key, model, user and project, up to date. The ledger only grows, so
 * each entry is read once, and `usage_marks` says how far each chain has been read.
 */
import type { Compilable } from "kysely";
import { type Database, statement } from "../../store/database.ts";
import type { LedgerAccess } from "../../usage/inexact.ts";
import { addTallies, EMPTY, type Tally, tallyEntry } from "../report/tally.ts";
import { COUNT_COLUMNS, MONEY_COLUMNS, toSums } from "./sums.ts";

/** A page takes the event loop and the database for a few milliseconds each. */
const PAGE_ENTRIES: number = 250;
const PAGES_PER_WRITE: number = 8;

const NAMES = ["day", "key", "model", "end_user", "project"] as const;
const SUMS = [...COUNT_COLUMNS, ...MONEY_COLUMNS] as const;

const JSON_ROWS: Readonly<Record<Database["kind"], string>> = {
  sqlite: "json_each(?3)",
  postgres: "json_array_elements(?3::json)",
};

const VALUES: readonly string[] = [...NAMES, ...SUMS].map((_, index) =>
  index < NAMES.length ? `value ->> ${index}` : `cast(value ->> ${index} as bigint)`,
);

/** Takes the chain's row lock, so that the statements after it see what another server has just added. */
const LOCK_MARK: string = `
  insert into usage_marks values (?1, 0) on conflict (chain) do update set sequence = usage_marks.sequence`;

/** Adds nothing if another server has moved the mark, and so has added these entries. */
const addSums = (kind: Database["kind"]): string => `
  insert into usage_days (${NAMES}, ${SUMS})
  select ${VALUES} from ${JSON_ROWS[kind]} where (select sequence from usage_marks where chain = ?1) = ?2
  on conflict (${NAMES}) do update set ${SUMS.map((name) => `${name} = usage_days.${name} + excluded.${name}`)}`;

const MOVE_MARK: string = "update usage_marks set sequence = ?3 where chain = ?1 and sequence = ?2";

/** Adds the entries that the ledger has now. After `signal` has aborted, it stops at the next write. */
export async function updateDailyUsage(books: LedgerAccess, signal?: AbortSignal): Promise<void> {
  for (const { chain, sequence: last } of await books.ledger.chainHeads()) {
    while (!signal?.aborted) {
      const mark = await readMark(books.database, chain);
      if (mark >= last) break;
      await addEntriesAfter(books, chain, mark);
    }
  }
}

async function readMark(database: Database, chain: number): Promise<number> {
  const query = statement("select sequence from usage_marks where chain = ?1", chain);
  const [row] = await database.read(query as Compilable<{ sequence: number }>);
  return row?.sequence ?? 0;
}

async function addEntriesAfter({ ledger, database }: LedgerAccess, chain: number, mark: number): Promise<void> {
  const tallies = new Map<string, Tally>();
  let last = mark;
  for (let page = 0; page < PAGES_PER_WRITE; page += 1) {
    const entries = await ledger.entriesAfter(chain, last, PAGE_ENTRIES);
    for (const entry of entries) {
      const { ended_at, key, model, end_user, project } = entry;
      const names = JSON.stringify([ended_at.slice(0, 10), key ?? "", model, end_user ?? "", project ?? ""]);
      tallies.set(names, addTallies(tallies.get(names) ?? EMPTY, tallyEntry(entry)));
      last = entry.sequence;
    }
    if (entries.length < PAGE_ENTRIES) break;
  }
  const rows = [...tallies].map(([names, tally]) => {
    const sums = toSums(tally);
    return [...JSON.parse(names), ...SUMS.map((name) => sums[name])];
  });
  await database.write([
    statement(LOCK_MARK, chain),
    statement(addSums(database.kind), chain, mark, JSON.stringify(rows)),
    statement(MOVE_MARK, chain, mark, last),
  ]);
}
