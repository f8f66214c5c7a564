import { sql as raw, type SelectQueryBuilder } from "kysely";
import { type Database, statement } from "../database.ts";
import { LEDGER_SQL } from "../ledger-sql.ts";
import type { Tables } from "../tables.ts";
import { BATCH_ROWS } from "./batches.ts";
import { collectUnused } from "./collect.ts";
import { deleteList, type ListPlace, stageList } from "./list-writer.ts";
import { readCurrent, scanLinks } from "./scan.ts";
import { encodeValue, loadValues, mapInSlices, type ReadBudget, sumSizes } from "./values.ts";

export interface StoredList {
  /** Null for an empty list. */
  readonly head: string | null;
  readonly note: unknown;
}

export interface ListOptions {
  readonly lifetimeMs: number;
  /** The list that the values follow. Its values then last as long as the new list. */
  readonly after?: StoredList;
  /** A small JSON value, which `find` gives back. */
  readonly note?: unknown;
}

/** One owner's named lists of JSON values. Equal values and equal prefixes are stored once. Expired ones read as deleted. */
export class Lists {
  readonly #place: ListPlace;

  constructor(database: Database, owner: string, nowMs: () => number) {
    this.#place = { database, owner, nowMs };
  }

  /** Replaces any list of that name. The quota is not checked here, so that what has been paid for is never refused. */
  async put(name: string, values: readonly object[], { lifetimeMs, after, note }: ListOptions): Promise<void> {
    const { database, owner, nowMs } = this.#place;
    const row = {
      name,
      expiresMs: Math.round(nowMs() + lifetimeMs),
      note: JSON.stringify(note),
    };
    const encoded = await mapInSlices(values, (value) => encodeValue(owner, value, null));
    const { queries } = await stageList(this.#place, row, { base: after?.head ?? null, values: encoded });
    // Otherwise another server's list of this name could be replaced without being released.
    const lock = statement("select pg_advisory_xact_lock(hashtext('runtime.lists'), hashtext(?1))", `${owner} ${name}`);
    await database.write([...(database.kind === "postgres" ? [lock] : []), deleteList(owner, name), ...queries]);
  }

  async find(name: string): Promise<StoredList | undefined> {
    const [row] = await this.#place.database.read(this.#living.select(["head", "note"]).where("name", "=", name));
    return row && { head: row.head, note: row.note === null ? undefined : JSON.parse(row.note) };
  }

  /** Oldest first, from the latest value whose `type` is "compaction", if there is one. */
  read<Value>({ head }: StoredList, budget: ReadBudget): Promise<Value[]> {
    const { database } = this.#place;
    return readCurrent(database, scanLinks(database, head), budget);
  }

  /** The last value of each of these lists that exists. */
  async readSingles<Value>(names: readonly string[], budget: ReadBudget): Promise<Map<string, Value>> {
    const { database } = this.#place;
    const lastLinks = this.#living
      .innerJoin("links", "links.hash", "head")
      .innerJoin("stored_values", "stored_values.hash", "links.value_hash")
      .select(["name", "links.value_hash", "item_id", "size_bytes", "is_compaction"]);
    const found = new Map<string, Value>();
    for (let start = 0; start < names.length; start += BATCH_ROWS) {
      const batch = LEDGER_SQL[database.kind].listOf(names.slice(start, start + BATCH_ROWS));
      const references = await database.read(lastLinks.where("name", "in", batch));
      budget(sumSizes(references));
      const values = await loadValues<Value>(database, references);
      for (const [index, { name }] of references.entries()) found.set(name, values[index] as Value);
    }
    return found;
  }

  async delete(name: string): Promise<void> {
    const { database, owner } = this.#place;
    await database.write([deleteList(owner, name)]);
    await collectUnused(database, owner);
  }

  get #living(): SelectQueryBuilder<Tables, "lists", object> {
    const { database, owner, nowMs } = this.#place;
    // The sum keeps SQLite from going by the index of expiries.
    return database.sql.selectFrom("lists").where("lists.owner", "=", owner).where(raw`expires_ms + 0`, ">", nowMs());
  }
}
