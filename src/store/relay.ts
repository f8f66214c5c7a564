import { type Database, statement } from "./database.ts";
import type { Lease } from "./lease.ts";
import type { Tables } from "./tables.ts";

/** Carries requests to cancel or follow a running response to the process that is making it, and its events back. */
export class Relay<Event> {
  readonly #database: Database;
  readonly #lease: Lease;

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  /** The caller must have checked that the response belongs to the requesting key. */
  async request(id: string, action: Tables["wishes"]["wish"]): Promise<void> {
    const insertion = `insert into wishes (lease_id, response_id, wish)
      select lease_id, id, ?2 from responses where id = ?1 and lease_id is not null on conflict do nothing`;
    await this.#database.write([statement(insertion, id, action)]);
  }

  /** The requests addressed to this process. They remain until `forget` is called. */
  pendingRequests(): Promise<Tables["wishes"][]> {
    return this.#database.read(
      this.#database.sql.selectFrom("wishes").selectAll().where("lease_id", "=", this.#lease.id),
    );
  }

  /** `next` is the sequence number that follows these events. Nothing is kept of a response that has been deleted. */
  async pass(id: string, events: readonly Event[], next: number): Promise<void> {
    const insertion = `insert into relayed_events (response_id, next, events)
      select id, ?2, ?3 from responses where id = ?1 and lease_id is not null on conflict do nothing`;
    await this.#database.write([statement(insertion, id, next, JSON.stringify(events))]);
  }

  /** The events relayed so far, from sequence number `first`. */
  async events(id: string, first: number): Promise<Event[]> {
    const all = this.#database.sql.selectFrom("relayed_events").selectAll().where("response_id", "=", id);
    const rows = await this.#database.read(all.where("next", ">", Math.min(first, 2 ** 31 - 1)).orderBy("next"));
    const events: Event[] = [];
    // Rows can overlap, since events are sent again after a failed write.
    for (const row of rows) {
      const passed: Event[] = JSON.parse(row.events);
      const start = first + events.length - (row.next - passed.length);
      if (start >= 0) for (const event of passed.slice(start)) events.push(event);
    }
    return events;
  }

  /** Deletes the requests and relayed events of a response that has ended. */
  async forget(id: string): Promise<void> {
    const tables = ["wishes", "relayed_events"] as const;
    await this.#database.write(
      tables.map((table) => this.#database.sql.deleteFrom(table).where("response_id", "=", id)),
    );
  }
}
