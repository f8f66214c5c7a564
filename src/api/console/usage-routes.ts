/** What the console's Usage view asks for. A key gets its own usage, and an admin anyone's. */
import { Readable } from "node:stream";
import Router from "@koa/router";
import type { Context } from "koa";
import { z } from "zod";
import { DAILY_GROUPS, readDailyUsage } from "../../audit/daily/read.ts";
import { MONTH } from "../../audit/statement/summary.ts";
import { NO_KEY } from "../../store/keys.ts";
import { parseLabel } from "../../usage/labels.ts";
import { callerKey } from "../http/request-log.ts";
import { hangUpSignal } from "../http/send.ts";
import { readBudget } from "../own-usage.ts";
import { validate } from "../run/decode/fields.ts";
import type { KeyScope, Services } from "../run/scope.ts";
import { chooseKey, isAdmin } from "../runs/caller.ts";
import type { Caller, KeyBudget, UsageReport, Verification } from "./wire.ts";

const label = z.string().transform(parseLabel).optional();

const REPORT = z.strictObject({
  since: z.iso.date().optional(),
  until: z.iso.date().optional(),
  by: z.enum(DAILY_GROUPS).default("model"),
  key: z.string().optional(),
  model: z.string().optional(),
  user: label,
  project: label,
});

const STATEMENT = z.strictObject({
  month: z.string().regex(MONTH, "expected a month, such as 2026-07"),
  key: z.string().optional(),
  format: z.enum(["jsonl", "html"]).default("jsonl"),
});

export const usageRoutes = (loaded: (context: Context) => KeyScope): Router =>
  new Router()
    .get("/v1/key", (context) => {
      const { key, services } = loaded(context);
      const today = services.now().toISOString().slice(0, 10);
      context.body = { object: "key", name: key, admin: isAdmin(context), today } satisfies Caller;
    })
    .get("/v1/usage/report", async (context) => {
      const { services, key: caller } = loaded(context);
      const { by, ...given } = validate(REPORT, context.query);
      const key = chooseKey(context, given.key);
      context.body = await services.auditor.read(caller, hangUpSignal(context), async ({ database }) => {
        const complete = await services.auditor.updateSums();
        const usage = await readDailyUsage(database, { ...given, key }, by);
        const budgets = await readBudgets({ ...services, database }, key);
        return { object: "usage.report", complete, by, ...usage, budgets } satisfies UsageReport;
      });
    })
    .get("/v1/usage/statement", async (context) => {
      const { services, key: caller } = loaded(context);
      const { month, format, key: asked } = validate(STATEMENT, context.query);
      const key = chooseKey(context, asked ?? caller ?? NO_KEY) ?? null;
      // Throws for a key that does not exist, which is probably a typo.
      if (key !== null) await services.keys.named(key);
      const job = { kind: "statement", key, month, made_at: services.now().toISOString() } as const;
      const made = await services.auditor.runJob(caller, hangUpSignal(context), job);
      const { statementFile } = await import("../../audit/statement/issue.ts");
      const { database } = await services.auditor.books();
      context.attachment(`statement-${key ?? NO_KEY}-${month}.${format}`);
      context.type = format === "html" ? "html" : "application/jsonl";
      context.body =
        format === "html" ? made.page : Readable.from(statementFile(database, made), { objectMode: false });
    })
    .post("/v1/usage/verify", async (context) => {
      const { services, key } = loaded(context);
      const isWhole = isAdmin(context);
      const job = { kind: "verify", keys: isWhole ? undefined : [callerKey(context)?.name ?? null] } as const;
      const { fault, entries, head, export_head } = await services.auditor.runJob(key, hangUpSignal(context), job);
      context.body = {
        object: "usage.verification",
        scope: isWhole ? "ledger" : "key",
        entries,
        fault,
        head: isWhole ? (head?.hash ?? null) : export_head,
      } satisfies Verification;
    });

async function readBudgets(services: Services, name: string | null | undefined): Promise<KeyBudget[]> {
  const keys = (await services.keys.list())
    .filter((key) => (name === undefined ? key.revoked_at === null : key.name === name))
    .filter((key) => key.budget_pico_usd !== null || key.budget_tokens !== null);
  const budgets: KeyBudget[] = [];
  for (const key of keys) budgets.push({ key: key.name, ...(await readBudget(services, key)) });
  return budgets;
}
