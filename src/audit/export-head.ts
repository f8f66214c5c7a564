import { createHash, type Hash } from "node:crypto";
import type { Entry } from "../store/entry.ts";

/** One hash for a selection of entries. A chain's head cannot vouch for a filtered export, whose links have gaps. */
export class ExportHead {
  readonly #hash: Hash = createHash("sha256");

  add(entry: Pick<Entry, "hash">): void {
    this.#hash.update(`${entry.hash}\n`);
  }

  digest(): string {
    return this.#hash.copy().digest("hex");
  }
}
