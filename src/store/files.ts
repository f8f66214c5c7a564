import { sql as raw, type SelectQueryBuilder } from "kysely";
import { RuntimeError } from "../errors.ts";
import type { Database } from "./database.ts";
import type { Tables } from "./tables.ts";

export type StoredFile = Omit<Tables["files"], "owner" | "content">;

const COLUMNS = ["id", "name", "purpose", "container_id", "size_bytes", "created_ms", "expires_ms"] as const;

/** PostgreSQL sends bytes as hexadecimal text, and the largest file would not fit in a string. */
const SLICE_BYTES: number = 16 * 2 ** 20;

/** One owner's uploads, and the files that its runs made. Expired ones read as deleted. */
export class Files {
  readonly #database: Database;
  readonly #owner: string;
  readonly #nowMs: () => number;

  constructor(database: Database, owner: string, nowMs: () => number) {
    this.#database = database;
    this.#owner = owner;
    this.#nowMs = nowMs;
  }

  async add(
    facts: Pick<StoredFile, "id" | "name" | "purpose" | "container_id">,
    content: Uint8Array,
    lifetimeMs: number,
  ): Promise<StoredFile> {
    const created_ms = this.#nowMs();
    const file = { ...facts, size_bytes: content.length, created_ms, expires_ms: Math.round(created_ms + lifetimeMs) };
    // The SQLite binding would store an empty array as null.
    const row = { ...file, owner: this.#owner, content: content.length === 0 ? null : content };
    await this.#database.write([this.#database.sql.insertInto("files").values(row)]);
    return file;
  }

  async find(id: string): Promise<StoredFile | undefined> {
    return (await this.#database.read(this.#own.select(COLUMNS).where("id", "=", id)))[0];
  }

  async contentOf({ id, size_bytes }: StoredFile): Promise<Uint8Array> {
    const content = new Uint8Array(size_bytes);
    for (let start = 0; start < size_bytes; start += SLICE_BYTES) {
      const slice = raw<Uint8Array>`substr(content, ${start + 1}, ${SLICE_BYTES})`.as("slice");
      const [row] = await this.#database.read(this.#own.select(slice).where("id", "=", id));
      if (row === undefined)
        throw new RuntimeError({
          code: "not_found",
          problem: `The file ${id} was deleted, or expired, as it was read.`,
        });
      content.set(row.slice, start);
    }
    return content;
  }

  /** Sorted by id, which starts with the creation time. */
  list(containerId?: string): Promise<StoredFile[]> {
    const all = this.#own.select(COLUMNS).orderBy("id");
    return this.#database.read(containerId === undefined ? all : all.where("container_id", "=", containerId));
  }

  async delete({ id }: StoredFile): Promise<void> {
    await this.#database.write([this.#database.sql.deleteFrom("files").where("id", "=", id)]);
  }

  /** Removes what has expired, whoever owns it. */
  async sweep(): Promise<void> {
    await this.#database.write([this.#database.sql.deleteFrom("files").where("expires_ms", "<=", this.#nowMs())]);
  }

  get #own(): SelectQueryBuilder<Tables, "files", object> {
    return this.#database.sql
      .selectFrom("files")
      .where("owner", "=", this.#owner)
      .where("expires_ms", ">", this.#nowMs());
  }
}
