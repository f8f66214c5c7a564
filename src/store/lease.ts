import { randomUUID } from "node:crypto";
import type { Database } from "./database.ts";

/**
 * This process's claim on the work that it has open. It is a lock, which the system drops when the process dies. A
 * clock would not do: a process that is paused is still alive, and one that has died need not be waited for.
 */
export class Lease {
  readonly id: string = randomUUID();
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Must come before any work is opened under it. It is held until the database is closed. */
  take(): Promise<void> {
    return this.#database.lock(this.id);
  }

  async isHeld(id: string): Promise<boolean> {
    return id === this.id || this.#database.isLocked(id);
  }
}
