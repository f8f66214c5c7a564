import { type RawBuilder, sql as raw, type SelectQueryBuilder } from "kysely";
import { RuntimeError } from "../errors.ts";
import { ContainerRecords, isContainerKept, isHeld } from "./containers.ts";
import type { Database } from "./database.ts";
import { readContent, removeFile, writeContent } from "./file-content.ts";
import type { Page, PageQuery } from "./history/scan.ts";
import type { ReadBudget } from "./history/values.ts";
import { LEDGER_SQL } from "./ledger-sql.ts";
import type { Tables } from "./tables.ts";

export type StoredFile = Omit<Tables["files"], "owner" | "content" | "deadline_ms">;

export interface FileQuery extends PageQuery {
  /** The page stops short of this id. */
  readonly before?: string;
  readonly purpose?: string;
  readonly ids?: readonly string[];
  /** Only the files that this container has now, without their earlier versions. */
  readonly containerId?: string;
}

/** What a file's row counts as in a request's memory, with the longest name. */
export const FILE_ROW_BYTES: number = 512;

const COLUMNS = ["id", "name", "purpose", "container_id", "size_bytes", "created_ms", "expires_ms"] as const;

/** The purpose of a container's archive. No upload can have it, and no list shows it. */
export const ARCHIVE_PURPOSE: string = "container:archive";

/** A file outlasts its expiry while a stored item names it or a container has it, but never its client's deadline. */
const isKept = (nowMs: number): RawBuilder<boolean> => raw`(files.expires_ms > ${nowMs} or (
  (files.deadline_ms is null or files.deadline_ms > ${nowMs}) and (${isHeld("files")} or exists (
    select 1 from container_files join containers
      on containers.owner = container_files.owner and containers.id = container_files.container_id
    where container_files.file_id = files.id and ${isContainerKept(nowMs)}))))`;

/** One owner's uploads, and the files that its runs made. Expired ones read as deleted. */
export class Files {
  readonly containers: ContainerRecords;
  readonly #database: Database;
  readonly #owner: string;
  readonly #nowMs: () => number;

  constructor(database: Database, owner: string, nowMs: () => number) {
    this.#database = database;
    this.#owner = owner;
    this.#nowMs = nowMs;
    this.containers = new ContainerRecords(database, owner, nowMs);
  }

  /** It lasts for `lifetimeMs` and then while it is needed, but no longer than `askedMs`. */
  async add(
    facts: Pick<StoredFile, "id" | "name" | "purpose" | "container_id">,
    content: Uint8Array,
    lifetimeMs: number,
    askedMs: number = Number.POSITIVE_INFINITY,
  ): Promise<StoredFile> {
    const created_ms = this.#nowMs();
    const expires_ms = Math.round(created_ms + Math.min(lifetimeMs, askedMs));
    const deadline_ms = Number.isSafeInteger(created_ms + askedMs) ? created_ms + askedMs : null;
    const file = { ...facts, size_bytes: content.length, created_ms, expires_ms };
    const row = { ...file, deadline_ms, owner: this.#owner };
    await this.#database.write([this.#database.sql.insertInto("files").values(row)]);
    await writeContent(this.#database, file.id, content).catch(async (error: unknown) => {
      // If the database is down, the part that was written stays until it expires, and cannot be read.
      await Promise.allSettled([this.delete(file)]);
      throw error;
    });
    return file;
  }

  async find(id: string): Promise<StoredFile | undefined> {
    return (await this.#database.read(this.#own.select(COLUMNS).where("id", "=", id)))[0];
  }

  async contentOf({ id, size_bytes }: StoredFile): Promise<Uint8Array> {
    const content = (await this.find(id)) && (await readContent(this.#database, id, size_bytes));
    if (content !== undefined) return content;
    throw new RuntimeError({ code: "not_found", problem: `The file ${id} was deleted, or expired, as it was read.` });
  }

  /** Sorted by id, which starts with the creation time. */
  async list(query: FileQuery, budget: ReadBudget): Promise<Page<StoredFile>> {
    const { limit, order } = query;
    const page = this.#matching(query)
      .orderBy("id", order)
      .limit(limit + 1);
    const counting = this.#database.sql.selectFrom(page.select("id").as("page"));
    const [counted] = await this.#database.read(counting.select(raw<number>`count(*)`.as("count")));
    budget((counted?.count ?? 0) * FILE_ROW_BYTES);
    const files = await this.#database.read(page.select(COLUMNS));
    return { data: files.slice(0, limit), hasMore: files.length > limit };
  }

  /** The containers that have it lose it in the same write. */
  async delete({ id }: Pick<StoredFile, "id">): Promise<void> {
    await removeFile(this.#database, id, [this.containers.stageRemoval(id)]);
  }

  /** Deletes the container, with the files that were made in it or uploaded into it, unless another has them too. */
  async deleteContainer(id: string): Promise<void> {
    const isInAnother = raw<boolean>`exists (select 1 from container_files
      where container_files.file_id = files.id and container_files.container_id <> ${id})`;
    const own = this.#ids.where("owner", "=", this.#owner).where("container_id", "=", id);
    await this.#removeAll(own.where(raw<boolean>`not ${isInAnother}`));
    await this.containers.delete(id);
  }

  /** Removes the containers and files that have expired, whoever owns them. */
  async sweep(): Promise<void> {
    await this.containers.sweep();
    const nowMs = this.#nowMs();
    await this.#removeAll(this.#ids.where("expires_ms", "<=", nowMs).where(raw<boolean>`not ${isKept(nowMs)}`));
  }

  async #removeAll(query: SelectQueryBuilder<Tables, "files", { id: string }>): Promise<void> {
    for (const { id } of await this.#database.read(query, "long")) await removeFile(this.#database, id);
  }

  get #ids(): SelectQueryBuilder<Tables, "files", { id: string }> {
    return this.#database.sql.selectFrom("files").select("id");
  }

  /** A cursor is compared, not looked up, since a client may delete that file before it asks for the next page. */
  #matching({
    order,
    after,
    before,
    purpose,
    ids,
    containerId,
  }: FileQuery): SelectQueryBuilder<Tables, "files", object> {
    const { sql, kind } = this.#database;
    let query = this.#own.where("purpose", "!=", ARCHIVE_PURPOSE);
    if (after) query = query.where("id", order === "asc" ? ">" : "<", after);
    if (before) query = query.where("id", order === "asc" ? "<" : ">", before);
    if (purpose !== undefined) query = query.where("purpose", "=", purpose);
    if (ids !== undefined) query = query.where("id", "in", LEDGER_SQL[kind].listOf(ids));
    if (containerId === undefined) return query;
    const paths = sql
      .selectFrom("container_files")
      .where("owner", "=", this.#owner)
      .where("container_id", "=", containerId);
    return query.where("id", "in", paths.select("file_id"));
  }

  get #own(): SelectQueryBuilder<Tables, "files", object> {
    return this.#database.sql.selectFrom("files").where("owner", "=", this.#owner).where(isKept(this.#nowMs()));
  }
}
