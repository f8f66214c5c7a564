import { type Database, statement } from "../database.ts";
import { canonicalJson, type EntryContent } from "../entry.ts";
import { type Lease, NO_LEASE } from "../lease.ts";
import {
  type KeyUsage,
  type KeyUsageQuery,
  type KeyUsageRow,
  type Reservation,
  type RoundStore,
  type Spending,
  toKeyUsage,
} from "../rounds.ts";
import { batchCalls, MAX_BATCH } from "./batches.ts";

/** A loose index scan: it skips from one lease to the next, however many rounds each has open. */
const HOLDERS: string = `
  with recursive holders as (
    select min(lease_id) as id from open_rounds
    union all select (select min(lease_id) from open_rounds where lease_id > id) from holders where id is not null
  ) select id from holders where id is not null`;

/** PostgreSQL rejects a NUL or a lone surrogate in text, so they are replaced before the entry is hashed. */
const storable = (json: string): string =>
  json.replace(/\\(?:\\|u0000|ud[89a-f]..)/g, (found) => (found === "\\\\" ? found : "\ufffd"));

/** One element of `write_rounds`'s list. */
const change = (kind: string, { run_id, round }: EntryContent, fields: object, content: string = "null"): string =>
  storable(`${JSON.stringify({ kind, run_id, round, ...fields }).slice(0, -1)},"content":${content}}`);

const reservation = (most: Spending | undefined): object => ({
  tokens: most?.tokens,
  pico_usd: most?.picoUsd.toString(),
});

function openChange({ content, promptTokens, most }: Reservation): string {
  const fields = { key: content.key, started_at: content.started_at, used_tokens: promptTokens, ...reservation(most) };
  return change("open", content, fields, JSON.stringify(content));
}

/** What rounds add to their key's usage as they open. */
type Reserved = Pick<KeyUsage, "reserved" | "recentRuns" | "recentTokens">;

const NOTHING_RESERVED: Reserved = { reserved: { tokens: 0, picoUsd: 0n }, recentRuns: 0, recentTokens: 0 };

const addReserved = <Usage extends Reserved>(usage: Usage, more: Reserved): Usage => ({
  ...usage,
  reserved: {
    tokens: usage.reserved.tokens + more.reserved.tokens,
    picoUsd: usage.reserved.picoUsd + more.reserved.picoUsd,
  },
  recentRuns: usage.recentRuns + more.recentRuns,
  recentTokens: usage.recentTokens + more.recentTokens,
});

const addReservation = (sum: Reserved, { most, isFirst, promptTokens }: Reservation): Reserved =>
  addReserved(sum, { reserved: most, recentRuns: isFirst ? 1 : 0, recentTokens: promptTokens });

const queryKey = ({ key, budgetSince, recentSince }: KeyUsageQuery): string => `${key} ${budgetSince} ${!recentSince}`;

interface ReserveJob extends Reservation {
  readonly query: KeyUsageQuery;
}

/** Each process appends to its own chain. These statements are idempotent, so they use `read`, which retries. */
export class PostgresRounds implements RoundStore {
  readonly #database: Database;
  readonly #lease: Lease;
  readonly #write: (change: string) => Promise<boolean> = batchCalls((changes) =>
    this.#writeAll(this.#lease.chain, changes),
  );
  /** Batched separately, so that the other writes never wait for another server's lock on a key. */
  readonly #reserve: (job: ReserveJob) => Promise<KeyUsage> = batchCalls((jobs) => this.#reserveAll(jobs));
  readonly standing: RoundStore["standing"] = batchCalls((queries) => this.#readKeyUsage(queries, "standings(?1)"));

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  async open(opened: Reservation, query: KeyUsageQuery | undefined): Promise<KeyUsage | undefined> {
    if (query !== undefined) return this.#reserve({ ...opened, query });
    await this.#write(openChange(opened));
    return undefined;
  }

  note(content: EntryContent, usedTokens: number, spent: Spending | undefined): Promise<boolean> {
    return this.#write(
      change("note", content, { used_tokens: usedTokens, ...reservation(spent) }, JSON.stringify(content)),
    );
  }

  append(content: EntryContent): Promise<boolean> {
    return this.#write(change("append", content, {}, canonicalJson(content, this.#lease.chain)));
  }

  async withdraw(content: EntryContent): Promise<void> {
    await this.#write(change("withdraw", content, {}));
  }

  async holders(): Promise<string[]> {
    return ((await this.#database.read(statement(HOLDERS))) as { id: string }[]).map(({ id }) => id);
  }

  /** The holder may only be disconnected. Its rounds are taken from it first, so that it can no longer update them. */
  async recover(holder: string): Promise<number> {
    const database = this.#database;
    await database.read(statement("update open_rounds set lease_id = ?1 where lease_id = ?2", NO_LEASE, holder));
    const orphans = statement(
      `select chain, content from open_rounds where lease_id = ?1 order by chain, round limit ${MAX_BATCH}`,
      NO_LEASE,
    );
    for (let entered = 0; ; ) {
      const rows = (await database.read(orphans)) as { chain: number; content: string }[];
      if (rows[0] === undefined) return entered;
      // A run's rounds all go into one chain.
      const { chain } = rows[0];
      const contents = rows.filter((row) => row.chain === chain).map((row): EntryContent => JSON.parse(row.content));
      const changes = contents.map((content) => change("recover", content, {}, canonicalJson(content, chain)));
      entered += (await this.#writeAll(chain, changes)).filter(Boolean).length;
    }
  }

  async #writeAll(chain: number, changes: readonly string[]): Promise<boolean[]> {
    const call = statement("select write_rounds(?1, ?2, ?3) as answers", this.#lease.id, chain, `[${changes}]`);
    const [{ answers }] = (await this.#database.read(call)) as [{ answers: boolean[] }];
    return answers;
  }

  /**
   * The database leaves the whole batch out of its sums. So each round's result gets the reservations of its key's
   * earlier rounds in the batch, and what the later ones have used already.
   */
  async #reserveAll(jobs: readonly ReserveJob[]): Promise<KeyUsage[]> {
    const standings = await this.#readKeyUsage(
      jobs.map(({ query }) => query),
      "reserve_rounds(?2, ?3, ?4, ?1)",
      ...[this.#lease.id, this.#lease.chain, `[${jobs.map(openChange)}]`],
    );
    const earlier = new Map<string, Reserved>();
    const begun = jobs.flatMap((job, index) => (job.used ? [{ ...job, most: job.used, index }] : []));
    return jobs.map((job, index) => {
      const { key } = job.query;
      const ofKey = earlier.get(key) ?? NOTHING_RESERVED;
      earlier.set(key, addReservation(ofKey, job));
      const later = begun.filter((other) => other.index > index && other.query.key === key);
      return addReserved(standings[index] as KeyUsage, later.reduce(addReservation, ofKey));
    });
  }

  /** Looks each key up once per batch, with its earliest query's rate window, which errs on the strict side. */
  async #readKeyUsage(queries: readonly KeyUsageQuery[], call: string, ...parameters: unknown[]): Promise<KeyUsage[]> {
    const distinct = new Map(queries.toReversed().map((query) => [queryKey(query), query]));
    const asking = statement(`select * from ${call} as found`, JSON.stringify([...distinct.values()]), ...parameters);
    const rows = (await this.#database.read(asking)) as { found: KeyUsageRow }[];
    const byName = new Map([...distinct.keys()].map((name, index) => [name, rows[index]?.found as KeyUsageRow]));
    return queries.map((query) => toKeyUsage(byName.get(queryKey(query)) as KeyUsageRow));
  }
}
