/** A list is a chain of links, each named by the hash of its value and of all before it. Equal prefixes are thus one. */
import { randomUUID } from "node:crypto";
import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";
import { insertRows, lockHistory, splitIntoBatches } from "./batches.ts";
import { insertHolds } from "./holds.ts";
import { PIECE_CHARACTERS, splitText, toPointer } from "./long-text.ts";
import { writeInTurn } from "./turns.ts";
import { type EncodedValue, hashParts, mapInSlices, sumSizes } from "./values.ts";

/** A list of up to this many values is written whole, which is cheaper than asking how much of it is stored. */
const SHORT_LIST: number = 16;
/** A draft that a crash left behind is swept after this. */
export const DRAFT_LIFE_MS: number = 3_600_000;

export interface ListPlace {
  readonly database: Database;
  readonly owner: string;
  nowMs(): number;
}

/** A list lasts until a time, or as long as a response or a value does. */
export interface ListRow {
  readonly name: string;
  readonly expiresMs?: number;
  readonly responseId?: string;
  readonly valueHash?: string;
  readonly note?: string;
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
  "insert into lists values (?1, ?2, ?3, ?4, ?5, ?6, ?7) on conflict (owner, name) do update set head = excluded.head";

/** Writes all of a long list but its last batch, under a draft that keeps it from being collected meanwhile. */
export async function stageList(place: ListPlace, row: ListRow, content: ListContent): Promise<StagedList> {
  const { database, owner } = place;
  const { base, values, madeBy = null } = content;
  let head = base;
  const links = await mapInSlices(values, (value): Link => {
    const parent = head;
    head = hashParts(parent ?? "", value.value_hash, madeBy ?? "", value.item_id ?? "");
    return { hash: head, parent, ...value };
  });
  const stage = async (batch: readonly Link[], list: ListRow, newHead: string | null): Promise<Compilable[]> => [
    ...lockHistory(database, owner, "shared"),
    ...(await stageValues(place, batch)),
    ...insertRows(
      "links",
      batch.map((link) => [link.hash, owner, link.parent, link.value_hash, link.item_id, madeBy]),
    ),
    ...batch.flatMap((link) => insertHolds(database, owner, { linkHash: link.hash }, link.heldIds)),
    statement(
      UPSERT,
      owner,
      list.name,
      newHead,
      ...[list.expiresMs, list.responseId, list.note, list.valueHash].map((field) => field ?? null),
    ),
  ];
  if (links.length <= SHORT_LIST && splitIntoBatches(links).length <= 1)
    return { head, queries: await stage(links, row, head) };

  const expiresMs = Math.round(place.nowMs() + DRAFT_LIFE_MS);
  const draft = { name: `draft/${randomUUID()}`, expiresMs };
  const batches = splitIntoBatches(links.slice(await openDraft(place, draft, base, links)));
  const last = batches.pop() ?? [];
  for (const batch of batches) await writeInTurn(database, await stage(batch, draft, batch.at(-1)?.hash ?? null));
  return { head, queries: [...(await stage(last, row, head)), deleteList(owner, draft.name)] };
}

export interface StagedText {
  /** What to write to the column. */
  readonly stored: string;
  /** To be written after the row that `list` goes with. */
  readonly queries: Compilable[];
}

/** `list` is made only for a long text. */
export async function stageText(place: ListPlace, list: ListRow, text: string): Promise<StagedText> {
  if (text.length <= PIECE_CHARACTERS) return { stored: text, queries: [] };
  const values = await mapInSlices(splitText(text), (body): EncodedValue => {
    const value_hash = hashParts(`${place.owner} piece`, body);
    return { value_hash, item_id: null, size_bytes: Buffer.byteLength(body), is_compaction: 0, body, heldIds: [] };
  });
  const { head, queries } = await stageList(place, list, { base: null, values });
  return { stored: toPointer(head as string, sumSizes(values)), queries };
}

/** All servers insert in the order of the hashes, so that they cannot deadlock. */
export async function stageValues(place: ListPlace, values: readonly EncodedValue[]): Promise<Compilable[]> {
  const rows: unknown[][] = [];
  const texts: Compilable[] = [];
  for (const { value_hash, size_bytes, is_compaction, body } of values.toSorted((a, b) =>
    a.value_hash < b.value_hash ? -1 : 1,
  )) {
    const { stored, queries } = await stageText(place, { name: `text/${value_hash}`, valueHash: value_hash }, body);
    rows.push([value_hash, place.owner, size_bytes, is_compaction, stored]);
    texts.push(...queries);
  }
  return [...insertRows("stored_values", rows), ...texts];
}

/** Starts the draft at a stored prefix, and returns its length. It tries 0, 1, 3, 7 and so on links back from the end. */
async function openDraft(
  { database, owner }: ListPlace,
  { name, expiresMs }: ListRow,
  base: string | null,
  links: readonly Link[],
): Promise<number> {
  const lengths = new Map<string | null | undefined, number>();
  for (let back = 1; back <= links.length; back *= 2) lengths.set(links.at(-back)?.hash, links.length - back + 1);
  const tried = [...lengths.keys()];
  const lookups = tried.map((_, index) => `(select hash from links where hash = ?${5 + index})`);
  const opening = `insert into lists (owner, name, expires_ms, head) values (?1, ?2, ?3, coalesce(${lookups}, ?4)) returning head`;
  const results = await database.write([
    ...lockHistory(database, owner, "shared"),
    statement(opening, owner, name, expiresMs, base, ...tried),
  ]);
  // If the answer was lost with a connection, the draft is given up for the whole list, written again.
  const [draft] = results.at(-1) as { head: string | null }[];
  return lengths.get(draft?.head) ?? 0;
}

export const deleteList = (owner: string, name: string): Compilable =>
  statement("delete from lists where owner = ?1 and name = ?2", owner, name);
