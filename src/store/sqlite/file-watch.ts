/** SQLite goes on writing to a file that has been deleted or replaced, and all of that is lost when it closes. */
import { randomInt } from "node:crypto";
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { errorMessage } from "../../errors.ts";

const readStamp = (database: DatabaseSyncInstance): number =>
  database.prepare("PRAGMA user_version").get().user_version;

/** A random number in the file's header tells it from any other that is copied over it. */
export const writeStamp = (database: DatabaseSyncInstance): void =>
  database.exec(`PRAGMA user_version = ${randomInt(1, 2 ** 31)}`);

function identify(path: string): string | undefined {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found && `${found.dev} ${found.ino}`;
}

export class FileWatch {
  readonly #path: string;
  readonly #identities: ReadonlyMap<string, string | undefined>;
  readonly #stamp: number;
  /** Another process's reader can keep a new stamp in the log for a while. */
  #hasSeenStamp: boolean = false;

  constructor(path: string, database: DatabaseSyncInstance) {
    database.exec("BEGIN IMMEDIATE");
    if (readStamp(database) === 0) writeStamp(database);
    database.exec("COMMIT");
    this.#path = path;
    this.#stamp = readStamp(database);
    this.#identities = new Map([path, `${database.location()}-wal`].map((file) => [file, identify(file)]));
    if (this.#readFileStamp() !== this.#stamp) database.exec("PRAGMA wal_checkpoint(PASSIVE)");
    this.findChange();
  }

  findChange(): "deleted" | "replaced" | undefined {
    for (const [file, identity] of this.#identities) {
      const now = identify(file);
      if (now !== identity) return now === undefined ? "deleted" : "replaced";
    }
    const stamp = this.#readFileStamp();
    if (stamp === this.#stamp) this.#hasSeenStamp = true;
    return this.#hasSeenStamp && stamp !== undefined && stamp !== this.#stamp ? "replaced" : undefined;
  }

  /** Through SQLite, since closing a file of our own would drop this process's locks on it. `immutable` ignores the log. */
  #readFileStamp(): number | undefined {
    let file: DatabaseSyncInstance | undefined;
    try {
      file = new DatabaseSync(`${pathToFileURL(this.#path)}?immutable=1`, { readOnly: true });
      return readStamp(file);
    } catch (error) {
      // In the middle of a checkpoint, the file alone may read as malformed.
      return /not a database/.test(errorMessage(error)) ? 0 : undefined;
    } finally {
      file?.close();
    }
  }
}
