import { type Compilable, sql as raw, type SelectQueryBuilder } from "kysely";
import type { ConversationMark } from "./conversations.ts";
import type { Database } from "./database.ts";
import { splitIntoBatches } from "./history/batches.ts";
import { collectUnused } from "./history/collect.ts";
import { encodeItems, findItems, findLastInputs, findOutputs, type Identified, itemListName } from "./history/items.ts";
import {
  type ListContent,
  type ListPlace,
  type StagedList,
  type StagedText,
  stageList,
  stageText,
} from "./history/list-writer.ts";
import { readText, textBytesSql } from "./history/long-text.ts";
import { deleteRows, sweepHistory } from "./history/removal.ts";
import { PAGE_BYTES, type Page, type PageQuery, readCurrent, scanLinks } from "./history/scan.ts";
import { encodeValue, mapInSlices, type ReadBudget, sumSizes } from "./history/values.ts";
import { type Lease, NO_LEASE } from "./lease.ts";
import { LEDGER_SQL } from "./ledger-sql.ts";
import type { Tables } from "./tables.ts";

/** What a response continues: the items of a conversation, and then those of earlier responses. */
export interface ResponseHistory {
  readonly conversation?: ConversationMark;
  /** The head of the list of those responses' items. */
  readonly head: string | null;
}

/** `interrupted`: the process that was making it has died. */
export type ResponseState = "running" | "ended" | "interrupted";

/** A response without its body. */
export interface ResponseHeading {
  readonly id: string;
  readonly state: ResponseState;
  /** With its own input and output. */
  readonly history: ResponseHistory;
  readonly size_bytes: number;
  readonly eventsBytes: number;
}

export interface FoundResponse<Body> {
  readonly body: Body;
  readonly state: ResponseState;
}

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

const recordListName = (id: string): string => `record/${id}`;
const UNCOUNTED: ReadBudget = () => undefined;

/**
 * One owner's responses. Each has a list of its whole history, which shares all but its own items with the one before.
 * Expired ones read as deleted. A response's id must be one that `begin` was given or `find` has found.
 */
export class Responses<Body extends Identified, Item extends Identified, Event> {
  readonly #place: ListPlace;
  readonly #store: ResponseStore;
  readonly #database: Database;
  /** The head of each list that `begin` wrote, and that `end` has yet to extend. */
  readonly #heads: Map<string, string | null> = new Map();

  constructor(store: ResponseStore, owner: string) {
    this.#place = { database: store.database, owner, nowMs: store.nowMs };
    this.#store = store;
    this.#database = store.database;
  }

  /** Once this has resolved, `end` must follow. */
  async begin(body: Body, input: readonly Item[], { head, conversation }: ResponseHistory): Promise<void> {
    const { owner, nowMs } = this.#place;
    const text = await this.#stageText(body.id, "begun", JSON.stringify(body));
    const row = {
      id: body.id,
      owner,
      expires_ms: Math.round(nowMs() + this.#store.retentionMs),
      conversation_id: conversation?.id ?? null,
      conversation_end: conversation?.end ?? null,
      lease_id: this.#store.lease.id,
      body: text.stored,
    };
    const items = await this.#stage(body.id, itemListName, { base: head, values: await encodeItems(owner, input) });
    this.#store.running.add(body.id);
    await this.#write(body.id, async () => [
      this.#database.sql.insertInto("responses").values(row),
      ...items.queries,
      ...text.queries,
    ]);
    this.#heads.set(body.id, items.head);
  }

  /** What `also` gives is written in the same transaction. `record` is the run's text, for `readRecord`. */
  async end(
    body: Body,
    output: readonly Item[],
    events: readonly Event[] | undefined,
    also: () => Promise<Compilable[]>,
    record?: readonly object[],
  ): Promise<void> {
    const { id } = body;
    const { owner } = this.#place;
    const base = this.#heads.get(id) ?? null;
    this.#heads.delete(id);
    await this.#write(id, async () => {
      const eventTexts = events && (await mapInSlices(events, (event) => JSON.stringify(event)));
      const stream = eventTexts && (await this.#stageText(id, "events", `[${eventTexts}]`));
      const text = await this.#stageText(id, "ended", JSON.stringify(body));
      const row = { lease_id: null, body: text.stored, events: stream?.stored ?? null };
      const items = await this.#stage(id, itemListName, { base, values: await encodeItems(owner, output), madeBy: id });
      const values = record && (await mapInSlices(record, (value) => encodeValue(owner, value, null)));
      const recorded = values ? (await this.#stage(id, recordListName, { base: null, values })).queries : [];
      const update = this.#database.sql.updateTable("responses").set(row).where("id", "=", id);
      return [update, ...items.queries, ...recorded, ...text.queries, ...(stream?.queries ?? []), ...(await also())];
    });
    this.#store.running.delete(id);
  }

  isRunningHere(id: string): boolean {
    return this.#store.running.has(id);
  }

  /** Marks the `lost` responses of all owners, so that other processes see them as interrupted. */
  async disown(): Promise<void> {
    const { lease, lost } = this.#store;
    const own = this.#database.sql
      .updateTable("responses")
      .set({ lease_id: NO_LEASE })
      .where("lease_id", "=", lease.id);
    await Promise.all(
      [...lost].map((id) => this.#database.write([own.where("id", "=", id)]).then(() => lost.delete(id))),
    );
  }

  async findHeading(id: string): Promise<ResponseHeading | undefined> {
    return (await this.#readHeadings(this.#living.where("id", "=", id)))[0];
  }

  async find(id: string, budget: ReadBudget = UNCOUNTED): Promise<FoundResponse<Body> | undefined> {
    return (await this.#readBodies(await this.#readHeadings(this.#living.where("id", "=", id)), budget))[0];
  }

  /** Ids begin with the time, so this is the order of creation. */
  async list({ limit, order, after }: PageQuery, budget: ReadBudget = UNCOUNTED): Promise<Page<FoundResponse<Body>>> {
    const rest = after === undefined ? this.#living : this.#living.where("id", order === "asc" ? ">" : "<", after);
    const headings = await this.#readHeadings(rest.orderBy("id", order).limit(limit + 1));
    const [page = []] = splitIntoBatches(headings, limit, PAGE_BYTES);
    return { data: await this.#readBodies(page, budget), hasMore: page.length < headings.length };
  }

  /** Has an entry for each of these responses that is stored: the item that it answered, unless that is long. */
  async lastInputs(ids: readonly string[]): Promise<Map<string, Item | undefined>> {
    const among = LEDGER_SQL[this.#database.kind].listOf(ids);
    const stored = (await this.#database.read(this.#living.select("id").where("id", "in", among))).map(({ id }) => id);
    const inputs = await findLastInputs<Item>(this.#place, stored);
    return new Map(stored.map((id) => [id, inputs.get(id)]));
  }

  /** The items among `ids` that a response or a conversation holds. */
  findItems(ids: readonly string[], budget: ReadBudget = UNCOUNTED): Promise<Map<string, Item>> {
    return findItems(this.#place, ids, budget);
  }

  /** By each item's id, the output of the response that made it. */
  findOutputs(itemIds: readonly string[], budget: ReadBudget): Promise<Map<string, Item[]>> {
    return findOutputs(this.#place, itemIds, budget);
  }

  async events(id: string, budget: ReadBudget): Promise<Event[]> {
    budget((await this.findHeading(id))?.eventsBytes ?? 0);
    const [row] = await this.#database.read(this.#living.select("events").where("id", "=", id));
    return JSON.parse(await readText(this.#database, row?.events ?? "[]"));
  }

  /** What `end` was given as `record`. Undefined if there was none, or the response is not stored. */
  async readRecord<Value = unknown>(id: string, budget: ReadBudget = UNCOUNTED): Promise<Value[] | undefined> {
    const record = this.#living.innerJoin("lists", "response_id", "id").where("name", "=", recordListName(id));
    const [row] = await this.#database.read(record.select("head").where("id", "=", id));
    return row && readCurrent(this.#database, scanLinks(this.#database, row.head), budget);
  }

  /** Its items stay for as long as another list has them. */
  async delete(id: string): Promise<void> {
    await this.#database.write([this.#database.sql.deleteFrom("responses").where("id", "=", id)]);
    await collectUnused(this.#database, this.#place.owner);
  }

  /** Removes all owners' expired responses and lists. */
  async sweep(): Promise<void> {
    const { sql } = this.#database;
    const nowMs = this.#place.nowMs();
    const unended = sql.selectFrom("responses").where("expires_ms", "<=", nowMs).where("lease_id", "is not", null);
    for (const { id, lease_id } of await this.#database.read(unended.select(["id", "lease_id"])))
      if ((await this.#findState(lease_id, this.isRunningHere(id))) !== "running")
        await this.#database.write([sql.updateTable("responses").set({ lease_id: null }).where("id", "=", id)]);
    await deleteRows(this.#database, "responses", raw`expires_ms <= ${nowMs} and lease_id is null`);
    await this.#database.write(
      (["wishes", "relayed_events"] as const).map((table) =>
        sql.deleteFrom(table).where(raw<boolean>`(select lease_id from responses where id = response_id) is null`),
      ),
    );
    await sweepHistory(this.#database, nowMs);
  }

  get #living(): SelectQueryBuilder<Tables, "responses", object> {
    const { owner, nowMs } = this.#place;
    const own = this.#database.sql.selectFrom("responses").where("responses.owner", "=", owner);
    return own.where("responses.expires_ms", ">", nowMs());
  }

  #stage(id: string, name: (id: string) => string, content: ListContent): Promise<StagedList> {
    return stageList(this.#place, { name: name(id), responseId: id }, content);
  }

  #stageText(id: string, kind: string, text: string): Promise<StagedText> {
    return stageText(this.#place, { name: `${kind}/${id}`, responseId: id }, text);
  }

  async #write(id: string, prepare: () => Promise<readonly Compilable[]>): Promise<void> {
    try {
      await this.#database.write(await prepare());
    } catch (error) {
      this.#store.running.delete(id);
      this.#store.lost.add(id);
      throw error;
    }
  }

  async #findState(leaseId: string | null, isRunningHere: boolean): Promise<ResponseState> {
    const { lease } = this.#store;
    if (leaseId === null) return "ended";
    return (leaseId === lease.id ? isRunningHere : await lease.isHeld(leaseId)) ? "running" : "interrupted";
  }

  async #readHeadings(responses: SelectQueryBuilder<Tables, "responses", object>): Promise<ResponseHeading[]> {
    const query = responses.select([
      ...(["id", "lease_id", "conversation_id", "conversation_end"] as const),
      raw<
        string | null
      >`(select head from lists where owner = responses.owner and name = ${itemListName("")} || id)`.as("head"),
      raw.raw<number>(textBytesSql("body")).as("size_bytes"),
      raw.raw<number>(textBytesSql("events")).as("events_bytes"),
    ]);
    const read = async (): Promise<ResponseHeading[]> => {
      const headings = (await this.#database.read(query)).map(async (row) => ({
        id: row.id,
        state: await this.#findState(row.lease_id, this.isRunningHere(row.id)),
        history: {
          head: row.head,
          conversation: row.conversation_id ? { id: row.conversation_id, end: row.conversation_end ?? 0 } : undefined,
        },
        size_bytes: row.size_bytes,
        eventsBytes: row.events_bytes,
      }));
      return Promise.all(headings);
    };
    const headings = await read();
    // Reads again: its process may have finished it between the read of the row and the check of the lease.
    return headings.some(({ state }) => state === "interrupted") ? read() : headings;
  }

  async #readBodies(headings: readonly ResponseHeading[], budget: ReadBudget): Promise<FoundResponse<Body>[]> {
    if (headings.length === 0) return [];
    budget(sumSizes(headings));
    const ids = LEDGER_SQL[this.#database.kind].listOf(headings.map(({ id }) => id));
    const rows = await this.#database.read(this.#living.select(["id", "body", "lease_id"]).where("id", "in", ids));
    const found: FoundResponse<Body>[] = [];
    for (const { id, state } of headings) {
      const row = rows.find((each) => each.id === id);
      if (!row?.body) continue;
      const body = JSON.parse(await readText(this.#database, row.body));
      // It may have ended since its heading was read.
      found.push({ body, state: row.lease_id === null ? "ended" : state });
    }
    return found;
  }
}
