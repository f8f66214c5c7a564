import { z } from "zod";
import type { GroupValues } from "../../store/ledger-reader.ts";
import { type FlaggedTotals, flaggedTotals } from "../../usage/inexact.ts";
import { parseLabel } from "../../usage/labels.ts";
import { addTotals, ZERO_TOTALS } from "../../usage/totals.ts";
import { type Query, queryList, withoutBrackets } from "../http/pages.ts";
import { validate } from "../run/decode/fields.ts";
import type { Services } from "../run/scope.ts";
import {
  BUCKET_QUERY,
  type BucketWidth,
  CONSTANT_GROUPS,
  constantFields,
  LABEL_GROUPS,
  pageOfBuckets,
} from "./buckets.ts";

const WIDTHS = {
  "1m": { seconds: 60, usualLimit: 60, maxLimit: 1440 },
  "1h": { seconds: 3600, usualLimit: 24, maxLimit: 168 },
  "1d": { seconds: 86_400, usualLimit: 7, maxLimit: 31 },
} as const satisfies Record<string, BucketWidth>;

const CONSTANTS = { ...CONSTANT_GROUPS, batch: false } as const;
const GROUPINGS = {
  api_key_id: "key",
  model: "model",
  ...LABEL_GROUPS,
  service_tier: "service_tier",
} as const;

const QUERY = BUCKET_QUERY.extend({
  bucket_width: z.enum(["1m", "1h", "1d"]).default("1d"),
  models: queryList(z.string()),
  user_ids: queryList(z.string()),
  batch: z.stringbool().optional(),
  group_by: queryList(z.enum([...Object.keys(GROUPINGS), ...Object.keys(CONSTANTS)])),
});

export function usagePage(services: Services, given: Query): Promise<object> {
  const query = validate(QUERY, withoutBrackets(given));
  const by = Object.entries(GROUPINGS).flatMap(([group, field]) => (query.group_by?.includes(group) ? field : []));
  const narrowing = { models: query.models, users: query.user_ids?.map(parseLabel) };
  return pageOfBuckets(query, WIDTHS[query.bucket_width], services.now(), async (filter) => {
    if (query.batch) return [];
    const results = new Map<string, FlaggedTotals & Partial<GroupValues<(typeof by)[number]>>>();
    for (const found of await flaggedTotals(services, { ...filter, ...narrowing }, by)) {
      // Rounds for which no provider named a tier are in the default one.
      const row = found.service_tier === null ? { ...found, service_tier: "default" } : found;
      const id = JSON.stringify(by.map((field) => row[field]));
      results.set(id, { ...row, ...addTotals(results.get(id) ?? ZERO_TOTALS, row) });
    }
    // An adjustment is a cost, and no usage.
    return [...results.values()]
      .filter(({ rounds }) => rounds > 0)
      .map((totals) => ({
        object: "organization.usage.completions.result",
        input_tokens: totals.input_tokens,
        input_cached_tokens: totals.cached_tokens,
        input_uncached_tokens: totals.input_tokens - totals.cached_tokens - totals.cache_write_tokens,
        input_cache_write_tokens: totals.cache_write_tokens,
        output_tokens: totals.output_tokens,
        num_model_requests: totals.runs,
        api_key_id: totals.key ?? null,
        model: totals.model ?? null,
        ...constantFields(CONSTANTS, query.group_by),
        project_id: totals.project ?? null,
        user_id: totals.end_user ?? null,
        service_tier: totals.service_tier ?? null,
        output_reasoning_tokens: totals.reasoning_tokens,
        num_rounds: totals.rounds,
        inexact: totals.inexact,
      }));
  });
}
