import { type RawBuilder, sql as raw, type SelectQueryBuilder } from "kysely";
import { RuntimeError } from "../errors.ts";
import { ContainerRecords, isContainerKept, isHeld } from "./containers.ts";
import type { Database } from "./database.ts";
import { readContent, removeFiles, writeContent } from "./file-content.ts";
import type { Tables } from "./tables.ts";

export type StoredFile = Omit<Tables["files"], "owner" | "content" | "deadline_ms">;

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
  list(): Promise<StoredFile[]> {
    return this.#database.read(this.#listed);
  }

  /** The files that the container has now, without their earlier versions. */
  listIn(containerId: string): Promise<StoredFile[]> {
    const ids = this.#database.sql
      .selectFrom("container_files")
      .select("file_id")
      .where("owner", "=", this.#owner)
      .where("container_id", "=", containerId);
    return this.#database.read(this.#listed.where("id", "in", ids));
  }

  async delete({ id }: Pick<StoredFile, "id">): Promise<void> {
    await removeFiles(this.#database, [id]);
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
    const ids = (await this.#database.read(query, "long")).map(({ id }) => id);
    await removeFiles(this.#database, ids);
  }

  get #ids(): SelectQueryBuilder<Tables, "files", { id: string }> {
    return this.#database.sql.selectFrom("files").select("id");
  }

  get #listed(): SelectQueryBuilder<Tables, "files", StoredFile> {
    return this.#own.select(COLUMNS).where("purpose", "!=", ARCHIVE_PURPOSE).orderBy("id");
  }

  get #own(): SelectQueryBuilder<Tables, "files", object> {
    return this.#database.sql.selectFrom("files").where("owner", "=", this.#owner).where(isKept(this.#nowMs()));
  }
}
