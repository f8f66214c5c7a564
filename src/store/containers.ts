import { randomUUID } from "node:crypto";
import {
  type Compilable,
  type DeleteQueryBuilder,
  type DeleteResult,
  type RawBuilder,
  sql as raw,
  type SelectQueryBuilder,
} from "kysely";
import type { Database } from "./database.ts";
import type { Tables } from "./tables.ts";

export type StoredContainer = Omit<Tables["containers"], "owner">;

/** One path in a container's `/mnt/data`. `file_id` is null where its content was not stored. */
export type ContainerFile = Omit<Tables["container_files"], "owner" | "container_id">;

const NAMES_PER_QUERY: number = 500;

const inBatches = <Item>(items: readonly Item[]): Item[][] =>
  Array.from({ length: Math.ceil(items.length / NAMES_PER_QUERY) }, (_, index) =>
    items.slice(index * NAMES_PER_QUERY, (index + 1) * NAMES_PER_QUERY),
  );

/** Whether an item of a conversation or of a stored response names this row. */
export const isHeld = (table: "files" | "containers"): RawBuilder<boolean> => raw`exists (
  select 1 from holds where holds.owner = ${raw.ref(`${table}.owner`)} and holds.held_id = ${raw.ref(`${table}.id`)})`;

/** An expiry that the client asked for is never extended. */
export const isContainerKept = (nowMs: number): RawBuilder<boolean> =>
  raw`(containers.expires_ms > ${nowMs} or (containers.idle_ms is null and ${isHeld("containers")}))`;

/** One owner's containers, and the files in each. Expired ones read as deleted. */
export class ContainerRecords {
  readonly #database: Database;
  readonly #owner: string;
  readonly #nowMs: () => number;

  constructor(database: Database, owner: string, nowMs: () => number) {
    this.#database = database;
    this.#owner = owner;
    this.#nowMs = nowMs;
  }

  /** Creates the container or updates it. An expired one with this id is removed first, with its list of files. */
  async put(container: StoredContainer): Promise<void> {
    const { sql } = this.#database;
    const { id, active_ms, expires_ms, revision, tools } = container;
    await this.#database.write([
      this.#deleteExpired().where("owner", "=", this.#owner).where("id", "=", id),
      sql
        .insertInto("containers")
        .values({ ...container, owner: this.#owner })
        .onConflict((conflict) =>
          conflict.columns(["owner", "id"]).doUpdateSet({ active_ms, expires_ms, revision, tools }),
        ),
    ]);
  }

  async find(id: string): Promise<StoredContainer | undefined> {
    return (await this.#database.read(this.#own.selectAll().where("id", "=", id)))[0];
  }

  /** Sorted by id, which starts with the creation time. */
  list(page: { name?: string; after?: string; order: "asc" | "desc"; limit: number }): Promise<StoredContainer[]> {
    const { name, after, order, limit } = page;
    let query = this.#own.selectAll().orderBy("id", order).limit(limit);
    if (name !== undefined) query = query.where("name", "=", name);
    if (after !== undefined) query = query.where("id", order === "asc" ? ">" : "<", after);
    return this.#database.read(query);
  }

  async delete(id: string): Promise<void> {
    const { sql } = this.#database;
    await this.#database.write([sql.deleteFrom("containers").where("owner", "=", this.#owner).where("id", "=", id)]);
  }

  /** Includes the paths that were removed, as long as something could bring them back. */
  listFiles(id: string): Promise<ContainerFile[]> {
    return this.#database.read(this.#paths(id).selectAll().orderBy("name"));
  }

  async countFiles(id: string): Promise<number> {
    const [row] = await this.#database.read(this.#paths(id).select(raw<number>`count(*)`.as("count")));
    return row?.count ?? 0;
  }

  async hasFile(id: string, fileId: string): Promise<boolean> {
    return (await this.#database.read(this.#paths(id).select("name").where("file_id", "=", fileId))).length > 0;
  }

  /** The query that takes a file out of every container. The new version makes a running sandbox remove it too. */
  stageRemoval(fileId: string): Compilable {
    return this.#database.sql
      .updateTable("container_files")
      .set({ file_id: null, version: randomUUID(), source: "user", is_removed: 1 })
      .where("owner", "=", this.#owner)
      .where("file_id", "=", fileId);
  }

  /** `removed` are the paths that the code has removed. A path keeps its `input_identity` until it gets another. */
  async changeFiles(id: string, files: readonly ContainerFile[], removed: readonly string[] = []): Promise<void> {
    const { sql } = this.#database;
    const puts = inBatches(files).map((batch) =>
      sql
        .insertInto("container_files")
        .values(batch.map((file) => ({ ...file, owner: this.#owner, container_id: id })))
        .onConflict((conflict) =>
          conflict.columns(["owner", "container_id", "name"]).doUpdateSet({
            version: raw`excluded.version`,
            file_id: raw`excluded.file_id`,
            source: raw`excluded.source`,
            is_removed: raw`excluded.is_removed`,
            input_identity: raw`coalesce(excluded.input_identity, container_files.input_identity)`,
          }),
        ),
    );
    await this.#database.write([...inBatches(removed).flatMap((names) => this.#removing(id, names)), ...puts]);
  }

  /** Removes what has expired, whoever owns it. */
  async sweep(): Promise<void> {
    await this.#database.write([this.#deleteExpired()]);
  }

  /** The row of a request's file stays, or the next request's history would put that file back. */
  #removing(id: string, names: readonly string[]): Compilable[] {
    const { sql } = this.#database;
    const isNamed = raw<boolean>`owner = ${this.#owner} and container_id = ${id} and name in (${raw.join(names)})`;
    return [
      sql.deleteFrom("container_files").where(isNamed).where("input_identity", "is", null),
      sql.updateTable("container_files").set({ is_removed: 1, file_id: null, source: "assistant" }).where(isNamed),
    ];
  }

  #paths(id: string): SelectQueryBuilder<Tables, "container_files", object> {
    return this.#database.sql
      .selectFrom("container_files")
      .where("owner", "=", this.#owner)
      .where("container_id", "=", id);
  }

  #deleteExpired(): DeleteQueryBuilder<Tables, "containers", DeleteResult> {
    const nowMs = this.#nowMs();
    return this.#database.sql
      .deleteFrom("containers")
      .where("expires_ms", "<=", nowMs)
      .where(raw<boolean>`not ${isContainerKept(nowMs)}`);
  }

  get #own(): SelectQueryBuilder<Tables, "containers", object> {
    return this.#database.sql
      .selectFrom("containers")
      .where("owner", "=", this.#owner)
      .where(isContainerKept(this.#nowMs()));
  }
}
