import { hash, randomBytes } from "node:crypto";
import { RuntimeError } from "../errors.ts";
import type { Database } from "./database.ts";
import { LEDGER_SQL } from "./ledger-sql.ts";
import { batchCalls } from "./postgres/batches.ts";
import type { Tables } from "./tables.ts";

export const PERIODS = ["day", "month", "total"] as const;

/** Null is no limit. */
export interface KeyLimits {
  readonly budget_pico_usd: string | null;
  readonly budget_tokens: number | null;
  /** The period that the budgets cover: a day or a month in UTC, or all time. */
  readonly budget_period: (typeof PERIODS)[number];
  readonly requests_per_minute: number | null;
  readonly tokens_per_minute: number | null;
  /** The names of the models that it may use. Null is all of them. */
  readonly models: readonly string[] | null;
  /** Null is the server's `limits.storageMb`. */
  readonly storage_mb: number | null;
}

export interface Key extends KeyLimits {
  /** Identifies the key in the ledger. A name is never reused. */
  readonly name: string;
  /** The secret's last characters, which help to tell keys apart. */
  readonly hint: string;
  readonly admin: boolean;
  readonly created_at: string;
  readonly revoked_at: string | null;
}

/** Stands for "no key" wherever a key's name is expected. */
export const NO_KEY: string = "none";
/** Stands for every key in the settings that list keys. */
export const EVERY_KEY: string = "all";

const NAME: RegExp = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.@-]{0,63}$/u;
const NO_LIMITS: KeyLimits = {
  budget_pico_usd: null,
  budget_tokens: null,
  budget_period: "total",
  requests_per_minute: null,
  tokens_per_minute: null,
  models: null,
  storage_mb: null,
};

/** A secret has 256 random bits, so a plain hash is as safe as a slow one. */
const hashSecret = (secret: string): string => hash("sha256", secret);

function newSecret(): { secret: string; stored: Pick<Tables["keys"], "secret_hash" | "hint"> } {
  const secret = `sk-hr-${randomBytes(32).toString("hex")}`;
  return { secret, stored: { secret_hash: hashSecret(secret), hint: secret.slice(-4) } };
}

const toKey = ({ name, hint, admin, created_at, revoked_at, limits }: Tables["keys"]): Key => ({
  ...{ name, hint, admin: admin === 1, created_at, revoked_at },
  ...NO_LIMITS,
  ...JSON.parse(limits),
});

const invalid = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "invalid_value", problem, remedy });

type FindRow = (value: string) => Promise<Tables["keys"] | undefined>;

export class Keys {
  readonly #database: Database;
  /** Every request and every round looks its key up, so those that do at once share one query. */
  readonly #findByName: FindRow = batchCalls((names) => this.#findAll("name", names));
  readonly #findByHash: FindRow = batchCalls((hashes) => this.#findAll("secret_hash", hashes));
  /** No key is ever removed. */
  #exist: boolean = false;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Only the secret's hash is stored, so the secret cannot be read again later. */
  async create(
    { name = `key_${randomBytes(6).toString("hex")}`, admin }: { readonly name?: string; readonly admin: boolean },
    limits: Partial<KeyLimits>,
    now: Date,
  ): Promise<{ key: Key; secret: string }> {
    if (!NAME.test(name) || name === NO_KEY || name === EVERY_KEY) {
      const remedy = `Use up to 64 letters, digits and "_.@-", a letter or digit first, other than "${NO_KEY}" and "${EVERY_KEY}".`;
      throw invalid(`${JSON.stringify(name)} cannot be a key's name.`, remedy);
    }
    const { secret, stored } = newSecret();
    const row: Tables["keys"] = {
      name,
      ...stored,
      admin: admin ? 1 : 0,
      created_at: now.toISOString(),
      revoked_at: null,
      limits: JSON.stringify({ ...NO_LIMITS, ...limits }),
    };
    const insertion = this.#database.sql.insertInto("keys").values(row);
    await this.#database.write([insertion.onConflict((on) => on.doNothing())]);
    if ((await this.withSecret(secret)) === undefined)
      throw invalid(`There is, or was, a key named "${name}".`, "Choose another name.");
    return { key: toKey(row), secret };
  }

  async list(): Promise<Key[]> {
    const rows = await this.#database.read(
      this.#database.sql.selectFrom("keys").selectAll().orderBy("created_at").orderBy("name"),
    );
    return rows.map(toKey);
  }

  /** Revoked keys count, so that revoking the last key does not open the server to everyone. */
  async exist(): Promise<boolean> {
    if (this.#exist) return true;
    const rows = await this.#database.read(this.#database.sql.selectFrom("keys").select("name").limit(1));
    this.#exist ||= rows.length > 0;
    return this.#exist;
  }

  async withSecret(secret: string): Promise<Key | undefined> {
    const row = await this.#findByHash(hashSecret(secret));
    return row && toKey(row);
  }

  async named(name: string): Promise<Key> {
    return toKey(await this.#rowNamed(name));
  }

  /** Uses compare-and-swap, since another process may be changing other limits of the same key. */
  async setLimits(name: string, changes: Partial<KeyLimits>): Promise<Key> {
    for (;;) {
      const row = await this.#rowNamed(name);
      const limits = JSON.stringify({ ...JSON.parse(row.limits), ...changes });
      const update = this.#database.sql.updateTable("keys").set({ limits }).where("name", "=", name);
      const [changed] = await this.#database.write([update.where("limits", "=", row.limits).returning("name")]);
      if (changed?.length === 1) return toKey({ ...row, limits });
    }
  }

  /** The old secret stops working at once. All else belongs to the key's name, and so stays. */
  async rotate(name: string): Promise<{ key: Key; secret: string }> {
    const { secret, stored } = newSecret();
    const update = this.#database.sql.updateTable("keys").set(stored);
    await this.#database.write([update.where("name", "=", name).where("revoked_at", "is", null)]);
    const row = await this.#rowNamed(name);
    if (row.secret_hash === stored.secret_hash) return { key: toKey(row), secret };
    if (row.revoked_at === null)
      throw invalid(`Another process has just rotated the key "${name}".`, "Run this again.");
    throw invalid(`The key "${name}" has been revoked.`, "Make a new one with `runtime keys create`.");
  }

  async revoke(name: string, now: Date): Promise<Key> {
    const update = this.#database.sql.updateTable("keys").set({ revoked_at: now.toISOString() });
    await this.#database.write([update.where("name", "=", name).where("revoked_at", "is", null)]);
    return this.named(name);
  }

  async #rowNamed(name: string): Promise<Tables["keys"]> {
    const row = await this.#findByName(name);
    if (row === undefined) throw invalid(`There is no key named ${JSON.stringify(name)}.`, "See `runtime keys list`.");
    return row;
  }

  async #findAll(column: "name" | "secret_hash", values: readonly string[]): Promise<(Tables["keys"] | undefined)[]> {
    const among = LEDGER_SQL[this.#database.kind].listOf([...new Set(values)]);
    const rows = await this.#database.read(
      this.#database.sql.selectFrom("keys").selectAll().where(column, "in", among),
    );
    const byValue = new Map(rows.map((row) => [row[column], row]));
    return values.map((value) => byValue.get(value));
  }
}
