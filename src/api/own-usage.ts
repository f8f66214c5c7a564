/** `GET /v1/usage`: the caller's own usage, and what is left of its budget. */
import Router from "@koa/router";
import type { Context } from "koa";
import { DateTime } from "luxon";
import { z } from "zod";
import type { Key } from "../store/keys.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { parseFilter } from "../usage/filters.ts";
import { groupFields, parseGroups } from "../usage/groups.ts";
import { budgetSince } from "../usage/limits.ts";
import { resolveZone } from "../usage/period.ts";
import { addTotals, totalsBy, totalsJson, ZERO_TOTALS } from "../usage/totals.ts";
import { type Query, queryList, withoutBrackets } from "./http/pages.ts";
import { callerKey } from "./http/request-log.ts";
import { hangUpSignal } from "./http/send.ts";
import { invalid, validate } from "./run/decode/fields.ts";
import type { KeyScope, Services } from "./run/scope.ts";

/** Each tag adds an expression to the query. */
const MAX_TERMS: number = 32;

/** Strict, since a filter that was ignored would give a wrong total. */
const QUERY = z.strictObject({
  since: z.string().optional(),
  until: z.string().optional(),
  month: z.string().optional(),
  timezone: z.string().default("UTC"),
  model: z.string().optional(),
  user: queryList(z.string()),
  project: queryList(z.string()),
  tag: queryList(z.string()),
  by: queryList(z.string()),
});

export function ownUsageRoutes(loaded: (context: Context) => KeyScope): Router {
  // One key's reports run one after another, so that it cannot fill the database's queue with them.
  const latest = new Map<string | null, Promise<unknown>>();
  return new Router().get("/v1/usage", async (context) => {
    const { services, key } = loaded(context);
    const hangUp = hangUpSignal(context);
    const read = async (): Promise<object> =>
      hangUp.aborted ? {} : readOwnUsage(services, callerKey(context), context.query);
    const reading = (latest.get(key) ?? Promise.resolve()).then(read, read);
    latest.set(key, reading.then(Boolean, Boolean));
    context.body = await reading;
  });
}

async function readOwnUsage(services: Services, key: Key | undefined, given: Query): Promise<object> {
  const query = validate(QUERY, withoutBrackets(given));
  const zone = resolveZone(query.timezone);
  const groups = parseGroups(query.by ?? ["day"]);
  if (groups.includes("run")) throw invalid("by", "runs are not listed here; each reply has its own usage");
  if (groups.length > MAX_TERMS) throw invalid("by", `there are more than ${MAX_TERMS}`);
  if ((query.tag?.length ?? 0) > MAX_TERMS) throw invalid("tag", `there are more than ${MAX_TERMS}`);
  const asked = parseFilter(query, zone, "");
  const budget = key && (await readBudget(services, key));
  const since = asked.since ?? (asked.until === undefined ? (budget?.since ?? undefined) : undefined);
  const filter = { ...asked, since, keys: [key?.name ?? null] };
  // A day at a time, so that other keys' rounds are written in between.
  const rows = await totalsBy(groups, services, filter, { zone, step: "day" });
  return {
    object: "usage",
    key: key?.name ?? null,
    since: since ?? null,
    until: asked.until ?? null,
    by: groups.join(),
    timezone: zone,
    rows: rows.map(({ names, ...totals }) => ({ ...groupFields(groups, names), ...totalsJson(totals) })),
    total: totalsJson(rows.reduce(addTotals, ZERO_TOTALS)),
    budget: budget ?? null,
  };
}

export interface OwnBudget extends Pick<Key, "requests_per_minute" | "tokens_per_minute"> {
  readonly period: Key["budget_period"];
  readonly since: string | null;
  readonly resets_at: string | null;
  readonly limit_pico_usd: string | null;
  readonly spent_pico_usd: string;
  readonly left_pico_usd: string | null;
  readonly limit_tokens: number | null;
  readonly spent_tokens: number;
  readonly left_tokens: number | null;
}

export async function readBudget({ database, now }: Services, key: Key): Promise<OwnBudget> {
  const { budget_period: period, budget_pico_usd, budget_tokens } = key;
  const firstDay = budgetSince(key, now());
  const query = { key: key.name, budgetSince: firstDay, recentSince: undefined };
  const { spent } = await new Ledger(database, new Lease(database)).standing(query);
  const start = DateTime.fromISO(firstDay, { zone: "UTC" });
  const leftPicoUsd = BigInt(budget_pico_usd ?? 0) - spent.picoUsd;
  return {
    period,
    since: period === "total" ? null : start.toISO(),
    resets_at: period === "total" ? null : start.plus({ [period]: 1 }).toISO(),
    limit_pico_usd: budget_pico_usd,
    spent_pico_usd: String(spent.picoUsd),
    left_pico_usd: budget_pico_usd === null ? null : String(leftPicoUsd > 0n ? leftPicoUsd : 0n),
    limit_tokens: budget_tokens,
    spent_tokens: spent.tokens,
    left_tokens: budget_tokens === null ? null : Math.max(budget_tokens - spent.tokens, 0),
    requests_per_minute: key.requests_per_minute,
    tokens_per_minute: key.tokens_per_minute,
  };
}
