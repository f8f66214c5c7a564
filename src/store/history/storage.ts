import { RuntimeError } from "../../errors.ts";
import type { Database } from "../database.ts";

const MB: number = 2 ** 20;

export interface StorageUse {
  readonly usedBytes: number;
  /** Null without a key: there is then nobody else whom the limit would protect. */
  readonly limitBytes: number | null;
}

/** What one key has stored, against its quota. Triggers keep the sums, so a check costs one small query. */
export class KeyStorage {
  readonly #database: Database;
  readonly #key: string | null;
  readonly #defaultMb: number;

  constructor(database: Database, key: string | null, defaultMb: number) {
    this.#database = database;
    this.#key = key;
    this.#defaultMb = defaultMb;
  }

  async read(): Promise<StorageUse> {
    const owner = this.#key ?? "";
    const [row] = await this.#database.read(
      this.#database.sql
        .selectFrom("storage")
        .where("owner", "=", owner)
        .select(({ fn, selectFrom }) => [
          fn.sum<number | null>("bytes").as("bytes"),
          selectFrom("keys").select("limits").where("name", "=", owner).as("limits"),
        ]),
    );
    const limitMb: number = JSON.parse(row?.limits ?? "{}").storage_mb ?? this.#defaultMb;
    return { usedBytes: row?.bytes ?? 0, limitBytes: this.#key === null ? null : Math.floor(limitMb * MB) };
  }

  async isFull(): Promise<boolean> {
    return (await this.#findExcess(0)) !== undefined;
  }

  /** Call before anything is spent. What has been let in is then stored, even if it passes the quota. */
  async checkRoom(neededBytes: number = 0): Promise<void> {
    const use = await this.#findExcess(neededBytes);
    if (use === undefined) return;
    const [used, limit, needed] = [use.usedBytes, use.limitBytes ?? 0, neededBytes].map(formatMb);
    throw new RuntimeError({
      code: "storage_quota_exceeded",
      problem: `The key "${this.#key}" has stored ${used} of its ${limit}${neededBytes > 0 ? `, and this needs ${needed}` : ""}.`,
      remedy:
        "Delete responses, conversations or files, send store: false, or ask for more (`runtime keys limit --storage-mb`).",
    });
  }

  async hasRoom(): Promise<boolean> {
    return (await this.#findExcess(0)) === undefined;
  }

  async #findExcess(neededBytes: number): Promise<StorageUse | undefined> {
    if (this.#key === null) return undefined;
    const use = await this.read();
    return use.usedBytes + Math.max(neededBytes, 1) > (use.limitBytes ?? Infinity) ? use : undefined;
  }
}

export const formatMb = (bytes: number): string => `${Number((bytes / MB).toFixed(2))} MB`;
