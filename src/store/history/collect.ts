/** Removes links and values that nothing uses any more. A trigger notes in `released` what each deleted row used. */
import { sql as raw } from "kysely";
import type { Database } from "../database.ts";
import { LEDGER_SQL } from "../ledger-sql.ts";
import { BATCH_ROWS, lockHistory, splitIntoBatches } from "./batches.ts";
import { writeInTurn } from "./turns.ts";

const LINKS_PER_STEP: number = 500;

interface Released {
  readonly id: number;
  readonly hash: string;
  readonly size_bytes: number;
  readonly is_link: 0 | 1;
}

export async function collectUnused(database: Database, owner: string): Promise<void> {
  const waiting = raw<Released>`
    select id, released.hash, coalesce(size_bytes, 0) as size_bytes, case when links.hash is null then 0 else 1 end as is_link
    from released left join stored_values it on it.hash = released.hash left join links on links.hash = released.hash
    where released.owner = ${owner} order by id limit ${raw.lit(BATCH_ROWS)}`;
  for (;;) {
    const released = await database.read({ compile: () => waiting.compile(database.sql) });
    if (released.length === 0) return;
    for (const batch of splitIntoBatches(released)) await removeUnused(database, owner, batch);
  }
}

/** Each link that goes releases its parent and its value in turn, so a step may stop anywhere. */
async function removeUnused(database: Database, owner: string, released: readonly Released[]): Promise<void> {
  const hashes = LEDGER_SQL[database.kind].listOf(released.map(({ hash }) => hash));
  const depth = Math.ceil(LINKS_PER_STEP / Math.max(1, released.filter(({ is_link }) => is_link === 1).length));
  const isNoHead = raw`not exists (select 1 from lists where head = links.hash)`;
  const removals = [
    raw`delete from released where id in (${raw.join(released.map(({ id }) => id))})`,
    raw`delete from links where hash in (
      with recursive unused as (
        select hash, parent, 1 as depth from links
        where hash in ${hashes} and ${isNoHead} and not exists (select 1 from links child where child.parent = links.hash)
        union all select links.hash, links.parent, depth + 1 from unused join links on links.hash = unused.parent
        where depth < ${depth} and ${isNoHead}
          and not exists (select 1 from links child where child.parent = links.hash and child.hash <> unused.hash)
      ) select hash from unused)`,
    raw`delete from stored_values where hash in ${hashes}
      and not exists (select 1 from links where value_hash = stored_values.hash)
      and not exists (select 1 from conversation_items where value_hash = stored_values.hash)`,
  ];
  const queries = removals.map((removal) => ({ compile: () => removal.compile(database.sql) }));
  await writeInTurn(database, [...lockHistory(database, owner, "exclusive"), ...queries]);
}

export async function collectAllUnused(database: Database): Promise<void> {
  const owners = await database.read(database.sql.selectFrom("released").select("owner").distinct());
  for (const { owner } of owners) await collectUnused(database, owner);
}
