/** The signed first line of a statement. docs/statements.md defines it. */
import { z } from "zod";
import { PERIODS } from "../../store/keys.ts";

export const MONTH: RegExp = /^\d{4}-(?:0[1-9]|1[0-2])$/;

const count = z.int().min(0);
const time = z.iso.datetime({ precision: 3 });
const picoUsd = z.string().regex(/^-?\d+$/);

export const STATEMENT_SUMMARY = z.strictObject({
  version: z.literal(1),
  key: z.string().nullable(),
  month: z.string().regex(MONTH),
  made_at: time,
  entries: count,
  export_head: z.string(),
  cost_pico_usd: picoUsd,
  budget: z
    .strictObject({
      period: z.enum(PERIODS),
      pico_usd: picoUsd.nullable(),
      tokens: count.nullable(),
      spent_pico_usd: picoUsd,
      spent_tokens: count,
    })
    .nullable(),
  refusals: z.record(z.string(), count),
});

export type StatementSummary = z.infer<typeof STATEMENT_SUMMARY>;

export interface StatementPeriod {
  readonly since: string;
  readonly until: string;
  /** False if the statement was made before its month had ended. */
  readonly isFinal: boolean;
}

/** Months are in UTC, as budgets are. With a choice of zones, two statements could overlap and bill a round twice. */
export function findPeriod({ month, made_at }: Pick<StatementSummary, "month" | "made_at">): StatementPeriod {
  const since = `${month}-01T00:00:00.000Z`;
  const next = new Date(since);
  next.setUTCMonth(next.getUTCMonth() + 1);
  const isFinal = next <= new Date(made_at);
  return { since, until: isFinal ? next.toISOString() : made_at, isFinal };
}
