/** A list is a chain of links, each named by the hash of its value and of all before it. Equal prefixes are thus one. */
import { randomUUID } from "node:crypto";
import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";
import { insertRows, lockHistory, splitIntoBatches } from "./batches.ts";
import { insertHolds } from "./holds.ts";
import { type EncodedValue, hashParts, insertValues, mapInSlices } from "./values.ts";

/** A list of up to this many values is written whole, which is cheaper than asking how much of it is stored. */
const SHORT_LIST: number = 16;
/** A draft that a crash left behind is swept after this. */
const DRAFT_LIFE_MS: number = 3_600_000;

export interface ListPlace {
  readonly database: Database;
  readonly owner: string;
  nowMs(): number;
}

export interface ListRow {
  readonly name: string;
  /** Null if it lasts as long as its response. */
  readonly expiresMs: number | null;
  readonly responseId: string | null;
  readonly note: string | null;
}

export interface ListContent {
  /** The head of the list that these values follow. */
  readonly base: string | null;
  readonly values: readonly EncodedValue[];
  /** The response whose output they are. */
  readonly madeBy?: string;
}

export interface StagedList {
  readonly head: string | null;
  /** The list exists once these are written. A list of that name must be a prefix of it, or be deleted first. */
  readonly queries: Compilable[];
}

interface Link extends EncodedValue {
  readonly hash: string;
  readonly parent: string | null;
}

const UPSERT: string =
  "insert into lists values (?1, ?2, ?3, ?4, ?5, ?6) on conflict (owner, name) do update set head = excluded.head";

/** Writes all of a long list but its last batch, under a draft that keeps it from being collected meanwhile. */
export async function stageList(place: ListPlace, row: ListRow, content: ListContent): Promise<StagedList> {
  const { database, owner } = place;
  const { base, values, madeBy = null } = content;
  let head = base;
  const links = await mapInSlices(values, (value): Link => {
    const parent = head;
    head = hashParts(parent ?? "", value.value_hash, madeBy ?? "", value.item_id ?? "");
    return { ...value, hash: head, parent };
  });
  const write = (batch: readonly Link[], list: ListRow, newHead: string | null): Compilable[] => [
    ...lockHistory(database, owner, "shared"),
    ...insertValues(owner, batch),
    ...insertRows(
      "links",
      batch.map((link) => [link.hash, owner, link.parent, link.value_hash, link.item_id, madeBy]),
    ),
    ...insertHolds(
      owner,
      batch.map((link) => [[link.hash, null, null], link.heldIds]),
    ),
    statement(UPSERT, owner, list.name, newHead, list.expiresMs, list.responseId, list.note),
  ];
  if (links.length <= SHORT_LIST && splitIntoBatches(links).length <= 1)
    return { head, queries: write(links, row, head) };

  const expiresMs = Math.round(place.nowMs() + DRAFT_LIFE_MS);
  const draft = { name: `draft/${randomUUID()}`, expiresMs, responseId: null, note: null };
  const batches = splitIntoBatches(links.slice(await openDraft(place, draft, base, links)));
  const last = batches.pop() ?? [];
  for (const batch of batches) await database.write(write(batch, draft, batch.at(-1)?.hash ?? null));
  return { head, queries: [...write(last, row, head), deleteList(owner, draft.name)] };
}

/** Starts the draft at a stored prefix, and returns its length. It tries 0, 1, 3, 7 and so on links back from the end. */
async function openDraft(
  { database, owner }: ListPlace,
  { name, expiresMs }: ListRow,
  base: string | null,
  links: readonly Link[],
): Promise<number> {
  const tried: string[] = [];
  for (let back = 1; back <= links.length; back *= 2) tried.push((links.at(-back) as Link).hash);
  const lookups = tried.map((_, index) => `(select hash from links where hash = ?${5 + index})`);
  const opening = `insert into lists (owner, name, expires_ms, head) values (?1, ?2, ?3, coalesce(${lookups}, ?4)) returning head`;
  const results = await database.write([
    ...lockHistory(database, owner, "shared"),
    statement(opening, owner, name, expiresMs, base, ...tried),
  ]);
  // If the answer was lost with a connection, the draft is given up for the whole list, written again.
  const [draft] = results.at(-1) as { head: string | null }[];
  return links.findLastIndex(({ hash }) => hash === draft?.head) + 1;
}

export const deleteList = (owner: string, name: string): Compilable =>
  statement("delete from lists where owner = ?1 and name = ?2", owner, name);
