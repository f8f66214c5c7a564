/** `GET /v1/runs`: the runs of every API, from the ledger, with the text of the caller's own stored ones. */
import Router from "@koa/router";
import type { Context } from "koa";
import { z } from "zod";
import { RUN_TRAITS } from "../../audit/runs/find-runs.ts";
import { readRunEntries } from "../../audit/runs/summary.ts";
import { parseFilter } from "../../usage/filters.ts";
import { resolveZone } from "../../usage/period.ts";
import { queryList, toWireList, withoutBrackets } from "../http/pages.ts";
import { hangUpSignal } from "../http/send.ts";
import { validate } from "../run/decode/fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { chooseKey } from "./caller.ts";
import { describeRun, listRuns, type TextAccess } from "./read-runs.ts";
import { listResponses } from "./response-list.ts";

/** Strict, since a filter that was ignored would give a wrong list. */
const QUERY = z.strictObject({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  after: z.string().optional(),
  since: z.string().optional(),
  until: z.string().optional(),
  month: z.string().optional(),
  timezone: z.string().default("UTC"),
  key: z.string().optional(),
  model: z.string().optional(),
  user: queryList(z.string()),
  project: queryList(z.string()),
  api: z.string().optional(),
  has: z.enum(RUN_TRAITS).optional(),
});

const ownText = (scope: KeyScope): TextAccess => ({
  findResponses: (owner) => (owner === scope.key ? scope.responses : undefined),
  hidesReasoning: scope.services.settings.reasoning === "hidden",
  budget: memoryBudget(scope),
});

function visibleKeys(context: Context, asked?: string): (string | null)[] | undefined {
  const key = chooseKey(context, asked);
  return key === undefined ? undefined : [key];
}

export const runRoutes = (loaded: (context: Context) => KeyScope): Router =>
  new Router()
    .get("/v1/responses", async (context) => {
      context.body = await listResponses(loaded(context), context.query);
    })
    .get("/v1/runs", async (context) => {
      const scope = loaded(context);
      const { limit, after, api, has, ...given } = validate(QUERY, withoutBrackets(context.query));
      const filter = { ...parseFilter(given, resolveZone(given.timezone), ""), keys: visibleKeys(context, given.key) };
      const hangUp = hangUpSignal(context);
      context.body = await scope.services.auditor.read(scope.key, hangUp, async (books) => {
        const { runs, hasMore } = await listRuns(books, { filter, limit, after, api, has }, ownText(scope), hangUp);
        return toWireList(runs, (run) => run, hasMore);
      });
    })
    .get("/v1/runs/:id", async (context) => {
      const scope = loaded(context);
      const id = context.params.id as string;
      context.body = await scope.services.auditor.read(scope.key, hangUpSignal(context), async ({ ledger }) => {
        const entries = (await readRunEntries(ledger, { runIds: [id], keys: visibleKeys(context) })).get(id);
        if (entries === undefined) throw notFound(`There is no run ${JSON.stringify(id)}.`);
        return describeRun(entries, ownText(scope));
      });
    });
