import type { Compilable } from "kysely";
import { type Database, statement } from "./database.ts";
import { type Identified, insertItems, parseItems } from "./items.ts";

export interface StoredConversation {
  readonly id: string;
  readonly createdMs: number;
  readonly metadata: Readonly<Record<string, string>>;
}

/** A conversation's items up to a position. */
export interface ConversationMark {
  readonly id: string;
  readonly end: number;
}

/** One owner's conversations, kept until deleted. Ownership is checked by `find`: pass only ids that it returned. */
export class Conversations<Item extends Identified> {
  readonly #database: Database;
  readonly #owner: string;

  constructor(database: Database, owner: string) {
    this.#database = database;
    this.#owner = owner;
  }

  async create({ id, createdMs, metadata }: StoredConversation, items: readonly Item[]): Promise<void> {
    const row = { id, owner: this.#owner, created_ms: createdMs, metadata: JSON.stringify(metadata) };
    await this.#database.write([
      this.#database.sql.insertInto("conversations").values(row),
      ...this.appending(id, items),
    ]);
  }

  async find(id: string): Promise<StoredConversation | undefined> {
    const [row] = await this.#database.read(
      this.#database.sql.selectFrom("conversations").selectAll().where("id", "=", id).where("owner", "=", this.#owner),
    );
    return row && { id, createdMs: row.created_ms, metadata: JSON.parse(row.metadata) };
  }

  async setMetadata(id: string, metadata: StoredConversation["metadata"]): Promise<void> {
    const { sql } = this.#database;
    await this.#database.write([
      sql
        .updateTable("conversations")
        .set({ metadata: JSON.stringify(metadata) })
        .where("id", "=", id),
    ]);
  }

  async delete(id: string): Promise<void> {
    await this.#database.write([this.#database.sql.deleteFrom("conversations").where("id", "=", id)]);
  }

  /** Oldest first. */
  async items(id: string, end: number = Number.MAX_SAFE_INTEGER): Promise<{ items: Item[]; mark: ConversationMark }> {
    const rows = await this.#database.read(
      this.#database.sql
        .selectFrom("items")
        .select(["position", "body"])
        .where("conversation_id", "=", id)
        .where("position", "<=", end)
        .orderBy("position"),
    );
    return { items: parseItems(rows), mark: { id, end: rows.at(-1)?.position ?? 0 } };
  }

  /** The no-op update locks the conversation, so that two servers' items are not interleaved. */
  appending(id: string, items: readonly Item[]): Compilable[] {
    return [
      statement("update conversations set created_ms = created_ms where id = ?1", id),
      ...insertItems({ conversation_id: id, owner: this.#owner }, items, 0),
    ];
  }

  async append(id: string, items: readonly Item[]): Promise<void> {
    await this.#database.write(this.appending(id, items));
  }

  async deleteItem(id: string, itemId: string): Promise<void> {
    const { sql } = this.#database;
    await this.#database.write([sql.deleteFrom("items").where("conversation_id", "=", id).where("id", "=", itemId)]);
  }
}
