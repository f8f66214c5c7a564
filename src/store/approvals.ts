/** Which approved calls have been made. A row has only hashes and ids, so it is kept whatever a request stores, for good. */
import { randomUUID } from "node:crypto";
import type { Database } from "./database.ts";
import { hashParts } from "./history/values.ts";
import type { Lease } from "./lease.ts";

/** The item that records a call. */
export interface CallRecord {
  readonly id: string;
  readonly status: string;
}

export interface ApprovalClaim {
  /** Call once. Without a record the call was not made, and the approval is free again. */
  settle(made: CallRecord | undefined): Promise<void>;
}

export type ClaimOutcome =
  | { readonly kind: "claimed"; readonly claim: ApprovalClaim }
  | { readonly kind: "running" | "usedForAnother" }
  /** Without a record, the process died or lost its database, and the call may or may not have run. */
  | { readonly kind: "used"; readonly made: CallRecord | undefined };

export class Approvals {
  readonly #database: Database;
  readonly #lease: Lease;
  /** The claims of this process that are not settled. */
  readonly #open: Set<string> = new Set();

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  /** Of all the requests with one approval, on any server, the one whose row is inserted may make the call. */
  async claim(owner: string, approvalId: string, call: string): Promise<ClaimOutcome> {
    const { sql } = this.#database;
    const [hash, claimId] = [hashParts(owner, approvalId), randomUUID()];
    // The approval's id is not stored, so the call's text cannot be guessed from its hash.
    const row = { hash, call_hash: hashParts(approvalId, call), claim_id: claimId, lease_id: this.#lease.id };
    this.#open.add(claimId);
    let outcome: ClaimOutcome | undefined;
    try {
      await this.#database.write([
        sql
          .insertInto("approvals")
          .values(row)
          .onConflict((on) => on.doNothing()),
      ]);
      outcome = await this.#readOutcome(row);
      // Reads again: the claim may have been settled between the read of its row and the check of its lease.
      if (outcome.kind === "used" && outcome.made === undefined) outcome = await this.#readOutcome(row);
      return outcome;
    } finally {
      if (outcome?.kind !== "claimed") this.#open.delete(claimId);
    }
  }

  async #readOutcome(own: { hash: string; call_hash: string; claim_id: string }): Promise<ClaimOutcome> {
    const [row] = await this.#database.read(
      this.#database.sql.selectFrom("approvals").selectAll().where("hash", "=", own.hash),
    );
    // Its holder has just given it up, so a retry will get it.
    if (row === undefined) return { kind: "running" };
    if (row.claim_id === own.claim_id) return { kind: "claimed", claim: { settle: (made) => this.#settle(own, made) } };
    if (row.call_hash !== own.call_hash) return { kind: "usedForAnother" };
    if (row.lease_id === null) return { kind: "used", made: { id: row.item_id ?? "", status: row.status ?? "" } };
    const isAlive =
      row.lease_id === this.#lease.id ? this.#open.has(row.claim_id) : await this.#lease.isHeld(row.lease_id);
    return isAlive ? { kind: "running" } : { kind: "used", made: undefined };
  }

  async #settle({ hash, claim_id }: { hash: string; claim_id: string }, made: CallRecord | undefined): Promise<void> {
    const { sql } = this.#database;
    const change =
      made === undefined
        ? sql.deleteFrom("approvals").where("hash", "=", hash)
        : sql
            .updateTable("approvals")
            .set({ lease_id: null, item_id: made.id, status: made.status })
            .where("hash", "=", hash);
    await this.#database.write([change]).finally(() => this.#open.delete(claim_id));
  }
}
