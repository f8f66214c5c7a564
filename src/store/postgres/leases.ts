import { type PostgresSettings, statement } from "../database.ts";
import { Connections, errorReason, runQuery, transaction } from "./connections.ts";

const RENEWALS_PER_TERM: number = 10;

/** Takes the lowest chain that no other lease has. Two leases that end up sharing a chain just take turns writing. */
const TAKE: string = `
  insert into leases select ?1, min(chain), now(), make_interval(secs => ?2)
  from generate_series(0, (select count(*) from leases)) chain where chain not in (select chain from leases)
  on conflict (id) do update set renewed_at = now() returning chain`;

const RENEW: string = `
  with renewed as (
    insert into leases values (?1, ?2, now(), make_interval(secs => ?3)) on conflict (id) do update set renewed_at = now()
  ) select id from leases where renewed_at + term > now()`;

/** Nobody could renew while the database was down, so after a restart each lease gets its whole term again. */
const LAPSED: string = "greatest(renewed_at, pg_postmaster_start_time()) + term <= now()";

/**
 * A lease that is renewed on a timer, and expires by the database's clock. A session lock would not work: a restart of
 * the database releases it while its process lives on, and it outlasts a machine that has lost power.
 */
export class Leases {
  readonly #shared: Connections;
  /** A separate connection, so that renewals do not queue behind other work. */
  readonly #own: Connections;
  readonly #termSeconds: number;
  #held: { readonly id: string; readonly timer: NodeJS.Timeout } | undefined;
  #renewing: Promise<void> | undefined;
  /** The ids of the unexpired leases, as of the last renewal. */
  #liveLeases: ReadonlySet<string> = new Set();
  #renewedAtMs: number = 0;
  #lateAtMs: number = -Infinity;
  #failure: string | undefined;

  constructor(url: string, settings: PostgresSettings, shared: Connections) {
    this.#shared = shared;
    this.#own = new Connections(url, { ...settings, connections: 1 });
    this.#termSeconds = settings.leaseSeconds;
  }

  /** Why the database is unreachable, if it is. */
  get fault(): string | undefined {
    return this.#isLate ? (this.#failure ?? "it does not answer") : undefined;
  }

  /** Resolves to the chain that the holder is to write. */
  async take(id: string): Promise<number> {
    const queries = [
      statement("lock table leases in exclusive mode"),
      statement(`delete from leases where ${LAPSED}`),
      statement(TAKE, id, this.#termSeconds),
    ].map((query) => query.compile());
    const rows = await this.#own.withRetries((client, limitMs) => transaction(client, queries, limitMs));
    const [{ chain }] = rows.at(-1) as [{ chain: number }];
    this.#renewedAtMs = performance.now();
    const renew = (): void => {
      this.#renewing ??= this.#renew(id, chain).then(() => (this.#renewing = undefined));
    };
    this.#held = { id, timer: setInterval(renew, this.#termMs / RENEWALS_PER_TERM).unref() };
    return chain;
  }

  async isHeld(id: string): Promise<boolean> {
    if (this.#liveLeases.has(id)) return true;
    const query = statement(`select ${LAPSED} as has_lapsed from leases where id = ?1`, id).compile();
    const [lease] = await this.#shared.withRetries((client, limitMs) => runQuery(client, query, limitMs));
    // What has kept this process from renewing, such as a fail-over, may have kept the other from it too.
    const isInDoubt = this.#isLate || performance.now() - this.#lateAtMs < this.#termMs;
    return lease !== undefined && (isInDoubt || !(lease as { has_lapsed: boolean }).has_lapsed);
  }

  /** If the lease cannot be released, it simply expires. */
  async close(): Promise<void> {
    const held = this.#held;
    this.#held = undefined;
    if (held !== undefined) {
      clearInterval(held.timer);
      await this.#renewing;
      const removal = statement("delete from leases where id = ?1", held.id).compile();
      await this.#own.once((client) => runQuery(client, removal, this.#termMs / 2)).catch(() => undefined);
    }
    await this.#own.close();
  }

  get #termMs(): number {
    return this.#termSeconds * 1000;
  }

  get #isLate(): boolean {
    return this.#held !== undefined && performance.now() - this.#renewedAtMs > this.#termMs / 2;
  }

  async #renew(id: string, chain: number): Promise<void> {
    try {
      const renewal = statement(RENEW, id, chain, this.#termSeconds).compile();
      const living = (await this.#own.once((client) => runQuery(client, renewal, this.#termMs / 2))) as {
        id: string;
      }[];
      if (this.#isLate) this.#lateAtMs = performance.now();
      this.#liveLeases = new Set(living.map((lease) => lease.id));
      [this.#renewedAtMs, this.#failure] = [performance.now(), undefined];
    } catch (error) {
      this.#failure = errorReason(error);
    }
  }
}
