/** The replies of the routes that were made for the console. docs/console.md describes them. */
import type { DailyGroup, DailyUsage } from "../../audit/daily/read.ts";
import type { LedgerFault } from "../../audit/verify.ts";
import type { OwnBudget } from "../own-usage.ts";

export interface Caller {
  readonly object: "key";
  /** Null on a server that has no keys. */
  readonly name: string | null;
  readonly admin: boolean;
  /** The server's date in UTC, which a browser's clock need not agree with. */
  readonly today: string;
}

export type KeyBudget = OwnBudget & { readonly key: string };

export interface UsageReport extends DailyUsage {
  readonly object: "usage.report";
  /** False while the server is still adding up entries. The sums are then too low. */
  readonly complete: boolean;
  readonly by: DailyGroup;
  readonly budgets: readonly KeyBudget[];
}

export interface Verification {
  readonly object: "usage.verification";
  readonly scope: "ledger" | "key";
  readonly entries: number;
  readonly fault: LedgerFault | null;
  /** The ledger's head, or that of an export of the key's entries. */
  readonly head: string | null;
}
