import type { Compilable, SelectQueryBuilder } from "kysely";
import { type Database, statement } from "./database.ts";
import { lockHistory, splitIntoBatches } from "./history/batches.ts";
import { collectUnused } from "./history/collect.ts";
import { encodeItems, type Identified } from "./history/items.ts";
import { type ListPlace, stageValues } from "./history/list-writer.ts";
import { deletedMeanwhile } from "./history/long-text.ts";
import { removeConversation } from "./history/removal.ts";
import { SCAN_ROWS, type Scan } from "./history/scan.ts";
import { readInTurn, writeInTurn } from "./history/turns.ts";
import { type EncodedValue, loadValues, type ReadBudget, sumSizes, type ValueReference } from "./history/values.ts";
import type { Tables } from "./tables.ts";

export interface StoredConversation {
  readonly id: string;
  readonly createdMs: number;
  readonly metadata: Readonly<Record<string, string>>;
  /** The last position that has been given to an item. */
  readonly end: number;
}

/** A conversation's items up to a position. */
export interface ConversationMark {
  readonly id: string;
  readonly end: number;
}

/** The first page of a scan is short, since a compaction or a listing often ends it there. */
const FIRST_SCAN_ROWS: number = 128;

/** The update also locks the conversation, so that two servers' items are not interleaved. */
const RESERVE: string =
  "update conversations set last_position = last_position + ?2 where id = ?1 and is_deleted = 0 returning last_position";

/** One owner's conversations, kept until deleted. Ownership is checked by `find`: pass only ids that it returned. */
export class Conversations<Item extends Identified> {
  readonly #database: Database;
  readonly #owner: string;
  readonly #place: ListPlace;

  constructor(database: Database, owner: string, nowMs: () => number = Date.now) {
    this.#place = { database, owner, nowMs };
    this.#database = database;
    this.#owner = owner;
  }

  async create({ id, createdMs, metadata }: Omit<StoredConversation, "end">, items: readonly Item[]): Promise<void> {
    const row = { id, owner: this.#owner, created_ms: createdMs, metadata: JSON.stringify(metadata) };
    await this.#database.write([this.#database.sql.insertInto("conversations").values(row)]);
    await this.append(id, items).catch(async (error: unknown) => {
      // Nobody would learn its id, and so nobody could delete it.
      await Promise.allSettled([this.delete(id)]);
      throw error;
    });
  }

  async find(id: string): Promise<StoredConversation | undefined> {
    const all = this.#database.sql.selectFrom("conversations").selectAll();
    const [row] = await this.#database.read(all.where("id", "=", id).where("owner", "=", this.#owner));
    if (row === undefined || row.is_deleted === 1) return undefined;
    return { id, createdMs: row.created_ms, metadata: JSON.parse(row.metadata), end: row.last_position };
  }

  async setMetadata(id: string, metadata: StoredConversation["metadata"]): Promise<void> {
    const update = this.#database.sql.updateTable("conversations").set({ metadata: JSON.stringify(metadata) });
    await this.#database.write([update.where("id", "=", id)]);
  }

  async delete(id: string): Promise<void> {
    await removeConversation(this.#database, id);
    await collectUnused(this.#database, this.#owner);
  }

  async *scan({ id, end }: ConversationMark): Scan {
    const newestFirst = this.#references(id).orderBy("position", "desc");
    for (let [last, step] = [end, 0]; ; step += 1) {
      const rows = step === 0 ? FIRST_SCAN_ROWS : SCAN_ROWS;
      const page = await readInTurn(this.#database, newestFirst.where("position", "<=", last).limit(rows), step);
      yield page;
      if (page.length < rows) break;
      last = (page.at(-1)?.position ?? 0) - 1;
    }
    // A deletion takes many steps, and a history that lacks its start must not pass for whole.
    if ((await this.find(id)) === undefined) throw deletedMeanwhile();
  }

  async findItem(id: string, itemId: string, budget: ReadBudget): Promise<Item | undefined> {
    const named = this.#references(id)
      .where("conversation_items.owner", "=", this.#owner)
      .where("item_id", "=", itemId);
    const references = await this.#database.read(named.orderBy("position").limit(1));
    budget(sumSizes(references));
    return (await loadValues<Item>(this.#database, references))[0];
  }

  /** Returns the queries that add the items. Of a large addition, all but the last batch is written here. */
  async stage(id: string, items: readonly Item[]): Promise<Compilable[]> {
    const batches = splitIntoBatches(await encodeItems(this.#owner, items));
    const lock = lockHistory(this.#database, this.#owner, "shared");
    const last = batches.pop();
    if (last === undefined) return [];
    if (batches.length === 0) {
      const start = `(select last_position from conversations where id = ?1 and is_deleted = 0) - ${last.length}`;
      return [...lock, statement(RESERVE, id, last.length), ...(await this.#stageItems(id, start, last))];
    }
    let start = (await this.#reserve(id, items.length)) - items.length;
    for (const batch of batches) {
      await writeInTurn(this.#database, [...lock, ...(await this.#stageItems(id, String(start), batch))]);
      start += batch.length;
    }
    return [...lock, ...(await this.#stageItems(id, String(start), last))];
  }

  async append(id: string, items: readonly Item[]): Promise<void> {
    if (items.length > 0) await this.#database.write(await this.stage(id, items));
  }

  async deleteItem(id: string, itemId: string): Promise<boolean> {
    const [deleted] = await this.#database.write([
      this.#database.sql
        .deleteFrom("conversation_items")
        .where("owner", "=", this.#owner)
        .where("item_id", "=", itemId)
        .where("conversation_id", "=", id)
        .returning("position"),
    ]);
    await collectUnused(this.#database, this.#owner);
    return Boolean(deleted?.length);
  }

  /** Returns the last of the positions. If the answer is lost with a connection, those positions stay empty. */
  async #reserve(id: string, count: number): Promise<number> {
    for (;;) {
      const [rows] = (await this.#database.write([statement(RESERVE, id, count)])) as [{ last_position: number }[]];
      if (rows[0] !== undefined) return rows[0].last_position;
      if ((await this.find(id)) === undefined) throw deletedMeanwhile();
    }
  }

  /** `start` is SQL for the position before the first. */
  async #stageItems(id: string, start: string, values: readonly EncodedValue[]): Promise<Compilable[]> {
    const rows = values.map((_, index) => `(?1, ${start} + ${index + 1}, ?2, ?${3 + 2 * index}, ?${4 + 2 * index})`);
    const parameters = values.flatMap(({ item_id, value_hash }) => [item_id, value_hash]);
    const holds = values.flatMap(({ heldIds }, index) =>
      heldIds.map((heldId) =>
        statement(`insert into holds values (?2, ?3, null, ?1, ${start} + ${index + 1})`, id, this.#owner, heldId),
      ),
    );
    return [
      ...(await stageValues(this.#place, values)),
      statement(`insert into conversation_items values ${rows}`, id, this.#owner, ...parameters),
      ...holds,
    ];
  }

  #references(
    id: string,
  ): SelectQueryBuilder<Tables, "conversation_items" | "stored_values", ValueReference & { position: number }> {
    return this.#database.sql
      .selectFrom("conversation_items")
      .innerJoin("stored_values", "hash", "value_hash")
      .select(["position", "value_hash", "item_id", "size_bytes", "is_compaction"])
      .where("conversation_id", "=", id);
  }
}
