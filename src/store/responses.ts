import { type Compilable, sql as raw } from "kysely";
import type { ConversationMark } from "./conversations.ts";
import type { Database } from "./database.ts";
import { type Identified, insertItems, parseItems } from "./items.ts";
import { type Lease, NO_LEASE } from "./lease.ts";

/** The earlier response or the conversation that a response continues. */
export interface Lineage {
  readonly previousId?: string;
  readonly conversation?: ConversationMark;
}

export interface FoundResponse<Body> {
  readonly body: Body;
  /** `interrupted`: the process that was making it has died. */
  readonly state: "running" | "ended" | "interrupted";
}

const IDS_PER_QUERY: number = 1000;
const SWEEP_ROWS: number = 500;

export interface ResponseStore {
  readonly database: Database;
  readonly lease: Lease;
  readonly retentionMs: number;
  nowMs(): number;
  /** The ids of the responses that this process is running. One is removed if a write of it fails. */
  readonly running: Set<string>;
  /** The ids of responses whose `begin` or `end` failed to write. Other processes may think they are running. */
  readonly lost: Set<string>;
}

/**
 * One owner's responses. Each holds only its own items, and points to what came before. Expired ones read as deleted.
 * A response's id must be one that `begin` was given or `find` has found.
 */
export class Responses<Body extends Identified, Item extends Identified, Event> {
  readonly #database: Database;
  readonly #lease: Lease;
  readonly #retentionMs: number;
  readonly #nowMs: () => number;
  readonly #running: Set<string>;
  readonly #lost: Set<string>;
  readonly #owner: string;

  constructor({ database, lease, retentionMs, nowMs, running, lost }: ResponseStore, owner: string) {
    this.#running = running;
    this.#lost = lost;
    this.#owner = owner;
    this.#database = database;
    this.#lease = lease;
    this.#retentionMs = retentionMs;
    this.#nowMs = nowMs;
  }

  /** Once this has resolved, `end` must follow. */
  async begin(body: Body, input: readonly Item[], { previousId, conversation }: Lineage): Promise<void> {
    const row = {
      id: body.id,
      owner: this.#owner,
      expires_ms: Math.round(this.#nowMs() + this.#retentionMs),
      previous_id: previousId ?? null,
      conversation_id: conversation?.id ?? null,
      conversation_end: conversation?.end ?? null,
      lease_id: this.#lease.id,
      body: JSON.stringify(body),
    };
    this.#running.add(body.id);
    await this.#write(body.id, [
      this.#database.sql.insertInto("responses").values(row),
      ...insertItems({ response_id: body.id, owner: this.#owner }, input, 0),
    ]);
  }

  /** `also` is written in the same transaction. */
  async end(
    body: Body,
    output: readonly Item[],
    events: readonly Event[] | undefined,
    also: Compilable[],
  ): Promise<void> {
    const row = { lease_id: null, body: JSON.stringify(body), events: events ? JSON.stringify(events) : null };
    await this.#write(body.id, [
      this.#database.sql.updateTable("responses").set(row).where("id", "=", body.id).where("body", "is not", null),
      ...insertItems({ response_id: body.id, owner: this.#owner }, output, 1),
      ...also,
    ]);
    this.#running.delete(body.id);
  }

  isRunningHere(id: string): boolean {
    return this.#running.has(id);
  }

  /** Marks the `lost` responses of all owners, so that other processes see them as interrupted. */
  async disown(): Promise<void> {
    const own = this.#database.sql
      .updateTable("responses")
      .set({ lease_id: NO_LEASE })
      .where("lease_id", "=", this.#lease.id);
    await Promise.all(
      [...this.#lost].map((id) => this.#database.write([own.where("id", "=", id)]).then(() => this.#lost.delete(id))),
    );
  }

  async find(id: string): Promise<FoundResponse<Body> | undefined> {
    const found = await this.#find(id);
    // Reads again: its process may have finished it and exited between the read of the row and the check of the lease.
    return found?.state === "interrupted" ? this.#find(id) : found;
  }

  async events(id: string): Promise<Event[]> {
    const [row] = await this.#database.read(
      this.#database.sql.selectFrom("responses").select("events").where("id", "=", id),
    );
    return JSON.parse(row?.events ?? "[]");
  }

  /** The items of a response and of all those before it, oldest first, and the conversation that the first followed. */
  async chain(id: string): Promise<{ input: Item[]; output: Item[]; conversation?: ConversationMark }> {
    const chain = this.#database.sql.withRecursive("chain", (query) => {
      const columns = [
        "responses.id",
        "responses.previous_id",
        "responses.conversation_id",
        "responses.conversation_end",
      ] as const;
      const earlier = query.selectFrom("chain").innerJoin("responses", "responses.id", "chain.previous_id");
      return query.selectFrom("responses").select(columns).where("id", "=", id).unionAll(earlier.select(columns));
    });
    const [[first], rows] = await Promise.all([
      this.#database.read(chain.selectFrom("chain").selectAll().where("previous_id", "is", null)),
      this.#database.read(
        chain
          .selectFrom("items")
          .select(["response_id", "is_output", "body"])
          .where("response_id", "in", (query) => query.selectFrom("chain").select("chain.id"))
          .orderBy("position"),
      ),
    ]);
    const isOwnOutput = (row: (typeof rows)[number]): boolean => row.response_id === id && row.is_output === 1;
    return {
      input: parseItems(rows.filter((row) => !isOwnOutput(row))),
      output: parseItems(rows.filter(isOwnOutput)),
      conversation: first?.conversation_id
        ? { id: first.conversation_id, end: first.conversation_end ?? 0 }
        : undefined,
    };
  }

  /** The items among `ids` that a response or a conversation holds. For a resent item, the first version wins. */
  async findItems(ids: readonly string[]): Promise<Map<string, Item>> {
    const found = new Map<string, Item>();
    for (let start = 0; start < ids.length; start += IDS_PER_QUERY) {
      const rows = await this.#database.read(
        this.#database.sql
          .selectFrom("items")
          .leftJoin("responses", "responses.id", "response_id")
          .select("items.body")
          .where("items.id", "in", ids.slice(start, start + IDS_PER_QUERY))
          .where("items.owner", "=", this.#owner)
          .where((is) => is.or([is("response_id", "is", null), is("expires_ms", ">", this.#nowMs())]))
          .orderBy("position", "desc"),
      );
      for (const item of parseItems<Item>(rows)) found.set(item.id, item);
    }
    return found;
  }

  /** The output of the response that made this item. */
  async outputAround(itemId: string): Promise<Item[]> {
    const { sql } = this.#database;
    const maker = sql
      .selectFrom("items")
      .innerJoin("responses", "responses.id", "response_id")
      .select("response_id")
      .where("items.id", "=", itemId)
      .where("items.owner", "=", this.#owner)
      .where("is_output", "=", 1)
      .where("expires_ms", ">", this.#nowMs());
    const query = sql.selectFrom("items").select("body").where("response_id", "in", maker).where("is_output", "=", 1);
    return parseItems(await this.#database.read(query.orderBy("position")));
  }

  /** The states of the responses that hold this item, and had not ended when this was called. */
  async findUnendedStates(itemId: string): Promise<(FoundResponse<Body>["state"] | undefined)[]> {
    const rows = await this.#database.read(
      this.#database.sql
        .selectFrom("items")
        .innerJoin("responses", "responses.id", "response_id")
        .select("responses.id")
        .where("items.id", "=", itemId)
        .where("items.owner", "=", this.#owner)
        .where("lease_id", "is not", null),
    );
    return Promise.all(rows.map(async ({ id }) => (await this.find(id))?.state));
  }

  async delete(id: string): Promise<void> {
    const erased = { body: null, events: null, expires_ms: 0, lease_id: null };
    const { sql } = this.#database;
    await this.#database.write([
      sql.updateTable("responses").set(erased).where("id", "=", id),
      sql.deleteFrom("relayed_events").where("response_id", "=", id),
    ]);
    await this.#removeExpired(0);
  }

  /** Removes all owners' expired responses, except for items that a later response still builds on. */
  async sweep(): Promise<void> {
    const { sql } = this.#database;
    const nowMs = this.#nowMs();
    const unended = sql.selectFrom("responses").where("expires_ms", "<=", nowMs).where("lease_id", "is not", null);
    for (const { id, lease_id } of await this.#database.read(unended.select(["id", "lease_id"]))) {
      const isAlive = lease_id === this.#lease.id ? this.#running.has(id) : await this.#lease.isHeld(lease_id ?? "");
      if (!isAlive)
        await this.#database.write([sql.updateTable("responses").set({ lease_id: null }).where("id", "=", id)]);
    }
    await this.#removeExpired(nowMs);
    await this.#database.write([
      sql
        .updateTable("responses")
        .set({ body: null, events: null })
        .where("expires_ms", "<=", nowMs)
        .where("body", "is not", null),
      ...(["wishes", "relayed_events"] as const).map((table) =>
        sql.deleteFrom(table).where(raw<boolean>`(select lease_id from responses where id = response_id) is null`),
      ),
    ]);
  }

  async #write(id: string, queries: readonly Compilable[]): Promise<void> {
    try {
      await this.#database.write(queries);
    } catch (error) {
      this.#running.delete(id);
      this.#lost.add(id);
      throw error;
    }
  }

  async #find(id: string): Promise<FoundResponse<Body> | undefined> {
    const wasRunning = this.#running.has(id);
    const [row] = await this.#database.read(
      this.#database.sql
        .selectFrom("responses")
        .select(["body", "lease_id"])
        .where("id", "=", id)
        .where("owner", "=", this.#owner)
        .where("expires_ms", ">", this.#nowMs()),
    );
    if (!row?.body) return undefined;
    const body = JSON.parse(row.body);
    if (row.lease_id === null) return { body, state: "ended" };
    const isAlive = row.lease_id === this.#lease.id ? wasRunning : await this.#lease.isHeld(row.lease_id);
    return { body, state: isAlive ? "running" : "interrupted" };
  }

  /** A few at a time, so that other writes get their turn. Removing a response may free the one before it. */
  async #removeExpired(byMs: number): Promise<void> {
    const { sql } = this.#database;
    const removable = sql
      .selectFrom("responses")
      .select("id")
      .where("expires_ms", "<=", byMs)
      .where(raw<boolean>`not exists (select 1 from responses later where later.previous_id = responses.id)`)
      .where("lease_id", "is", null)
      .limit(SWEEP_ROWS)
      // Another server may be removing it too, or building on it.
      .$if(this.#database.kind === "postgres", (query) => query.forUpdate().skipLocked());
    const removal = sql.deleteFrom("responses").where("id", "in", removable).returning("id");
    while ((await this.#database.write([removal]))[0]?.length);
  }
}
