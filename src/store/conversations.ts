import { randomUUID } from "node:crypto";
import { type Compilable, type RawBuilder, sql as raw, type SelectQueryBuilder } from "kysely";
import { type Database, statement } from "./database.ts";
import { lockHistory, splitIntoBatches } from "./history/batches.ts";
import { collectUnused } from "./history/collect.ts";
import { insertHolds } from "./history/holds.ts";
import { encodeItems, type Identified } from "./history/items.ts";
import { DRAFT_LIFE_MS, type ListPlace, stageValues } from "./history/list-writer.ts";
import { deletedMeanwhile } from "./history/long-text.ts";
import { removeConversation } from "./history/removal.ts";
import { SCAN_ROWS, type Scan } from "./history/scan.ts";
import { readInTurn, writeInTurn } from "./history/turns.ts";
import { type EncodedValue, loadValues, type ReadBudget, sumSizes, type ValueReference } from "./history/values.ts";
import type { Tables } from "./tables.ts";

export type Metadata = Readonly<Record<string, string>>;

export interface NewConversation {
  readonly id: string;
  readonly createdMs: number;
  readonly metadata: Metadata;
}

export interface StoredConversation {
  readonly id: string;
  readonly createdMs: number;
  readonly metadataBytes: number;
  /** The last position that has been given out. Not every position has an item. */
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
const RESERVE: string = "update conversations set last_position = last_position + ?2 where id = ?1 and is_deleted = 0";

/** Hides the positions that were just reserved. */
const OPEN_ADDITION: string = `insert into additions
  select ?2, id, last_position - ?3, last_position, ?4 from conversations where id = ?1 and is_deleted = 0`;

const IS_SHOWN: RawBuilder<boolean> = raw`not exists (select 1 from additions
  where additions.conversation_id = conversation_items.conversation_id
    and position > after_position and position <= additions.last_position)`;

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

  async create({ id, createdMs, metadata }: NewConversation, items: readonly Item[]): Promise<void> {
    const row = { id, owner: this.#owner, created_ms: createdMs, metadata: JSON.stringify(metadata) };
    await this.#database.write([this.#database.sql.insertInto("conversations").values(row)]);
    await this.append(id, items).catch(async (error: unknown) => {
      // Nobody would learn its id, and so nobody could delete it.
      await Promise.allSettled([this.delete(id)]);
      throw error;
    });
  }

  async find(id: string): Promise<StoredConversation | undefined> {
    const query = this.#own(id).select(["created_ms", "last_position"]);
    const [row] = await this.#database.read(query.select(raw<number>`octet_length(metadata)`.as("metadata_bytes")));
    return row && { id, createdMs: row.created_ms, metadataBytes: row.metadata_bytes, end: row.last_position };
  }

  async readMetadata({ id, metadataBytes }: StoredConversation, budget: ReadBudget): Promise<Metadata> {
    budget(metadataBytes);
    const [row] = await this.#database.read(this.#own(id).select("metadata"));
    if (row === undefined) throw deletedMeanwhile();
    return JSON.parse(row.metadata);
  }

  async setMetadata(id: string, metadata: Metadata): Promise<void> {
    const update = this.#database.sql.updateTable("conversations").set({ metadata: JSON.stringify(metadata) });
    await this.#database.write([update.where("id", "=", id)]);
  }

  async delete(id: string): Promise<void> {
    await removeConversation(this.#database, id);
    await collectUnused(this.#database, this.#owner);
  }

  async *scan({ id, end }: ConversationMark): Scan {
    // Read once, or an addition that ends between two pages would show in part.
    const additions = this.#database.sql.selectFrom("additions").selectAll().where("conversation_id", "=", id);
    const unfinished = await this.#database.read(additions);
    const isShown = ({ position }: { position: number }): boolean =>
      !unfinished.some(({ after_position, last_position }) => position > after_position && position <= last_position);
    const newestFirst = this.#references(id).orderBy("position", "desc");
    for (let [last, step] = [end, 0]; ; step += 1) {
      const rows = step === 0 ? FIRST_SCAN_ROWS : SCAN_ROWS;
      const page = await readInTurn(this.#database, newestFirst.where("position", "<=", last).limit(rows), step);
      yield page.filter(isShown);
      if (page.length < rows) break;
      last = (page.at(-1)?.position ?? 0) - 1;
    }
    // A deletion takes many steps, and a history that lacks its start must not pass for whole.
    if ((await this.find(id)) === undefined) throw deletedMeanwhile();
  }

  async findItem(id: string, itemId: string, budget: ReadBudget): Promise<Item | undefined> {
    const named = this.#references(id)
      .where("conversation_items.owner", "=", this.#owner)
      .where("item_id", "=", itemId)
      .where(IS_SHOWN);
    const references = await this.#database.read(named.orderBy("position").limit(1));
    budget(sumSizes(references));
    return (await loadValues<Item>(this.#database, references))[0];
  }

  /** Returns the queries that add the items. Of a large addition, all but the last batch is written here, and hidden. */
  async stage(id: string, items: readonly Item[]): Promise<Compilable[]> {
    const batches = splitIntoBatches(await encodeItems(this.#owner, items));
    const lock = lockHistory(this.#database, this.#owner, "shared");
    const last = batches.pop();
    if (last === undefined) return [];
    if (batches.length === 0) {
      const start = `(select last_position from conversations where id = ?1 and is_deleted = 0) - ${last.length}`;
      return [...lock, statement(RESERVE, id, last.length), ...(await this.#stageItems(id, start, last))];
    }
    const { nowMs } = this.#place;
    const additionId = randomUUID();
    await this.#database.write([
      statement(RESERVE, id, items.length),
      statement(OPEN_ADDITION, id, additionId, items.length, Math.round(nowMs() + DRAFT_LIFE_MS)),
    ]);
    let written = 0;
    // Null once the sweep may take the addition, which fails the write.
    const start = (): string =>
      `(select after_position from additions where id = '${additionId}' and expires_ms > ${nowMs()}) + ${written}`;
    for (const batch of batches) {
      await writeInTurn(this.#database, [...lock, ...(await this.#stageItems(id, start(), batch))]);
      written += batch.length;
    }
    return [
      ...lock,
      // The end moves, so that a run which began meanwhile can tell that the conversation has grown.
      statement(RESERVE, id, 1),
      ...(await this.#stageItems(id, start(), last)),
      statement("delete from additions where id = ?1", additionId),
    ];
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
        .where(IS_SHOWN)
        .returning("position"),
    ]);
    await collectUnused(this.#database, this.#owner);
    return Boolean(deleted?.length);
  }

  /** `start` is SQL for the position before the first. */
  async #stageItems(id: string, start: string, values: readonly EncodedValue[]): Promise<Compilable[]> {
    const rows = values.map((_, index) => `(?1, ${start} + ${index + 1}, ?2, ?${3 + 2 * index}, ?${4 + 2 * index})`);
    const parameters = values.flatMap(({ item_id, value_hash }) => [item_id, value_hash]);
    const holds = values.flatMap(({ heldIds }, index) =>
      insertHolds(this.#database, this.#owner, { conversationId: id, positionSql: `${start} + ${index + 1}` }, heldIds),
    );
    return [
      ...(await stageValues(this.#place, values)),
      statement(`insert into conversation_items values ${rows}`, id, this.#owner, ...parameters),
      ...holds,
    ];
  }

  #own(id: string): SelectQueryBuilder<Tables, "conversations", object> {
    const named = this.#database.sql.selectFrom("conversations").where("id", "=", id);
    return named.where("owner", "=", this.#owner).where("is_deleted", "=", 0);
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
