import { z } from "zod";
import { flaggedTotals } from "../../usage/inexact.ts";
import { type Query, queryList, withoutBrackets } from "../http/pages.ts";
import { validate } from "../run/decode/fields.ts";
import type { Services } from "../run/scope.ts";
import { BUCKET_QUERY, type BucketWidth, CONSTANT_GROUPS, constantFields, pageOfBuckets } from "./buckets.ts";

const WIDTHS = {
  "1m": { seconds: 60, usualLimit: 60, maxLimit: 1440 },
  "1h": { seconds: 3600, usualLimit: 24, maxLimit: 168 },
  "1d": { seconds: 86_400, usualLimit: 7, maxLimit: 31 },
} as const satisfies Record<string, BucketWidth>;

const CONSTANTS = { ...CONSTANT_GROUPS, batch: false, service_tier: "default" } as const;

const QUERY = BUCKET_QUERY.extend({
  bucket_width: z.enum(["1m", "1h", "1d"]).default("1d"),
  models: queryList(z.string()),
  user_ids: queryList(z.string()),
  batch: z.stringbool().optional(),
  group_by: queryList(z.enum(["api_key_id", "model", ...Object.keys(CONSTANTS)])),
});

export function usagePage(services: Services, given: Query): Promise<object> {
  const query = validate(QUERY, withoutBrackets(given));
  const groups = new Set(query.group_by);
  const by = (["key", "model"] as const).filter((field) => groups.has(field === "key" ? "api_key_id" : field));
  return pageOfBuckets(query, WIDTHS[query.bucket_width], services.now(), async (filter) => {
    if (query.batch || query.user_ids) return [];
    return (await flaggedTotals(services, { ...filter, models: query.models }, by)).map((totals) => ({
      object: "organization.usage.completions.result",
      input_tokens: totals.input_tokens,
      input_cached_tokens: totals.cached_tokens,
      input_uncached_tokens: totals.input_tokens - totals.cached_tokens,
      input_cache_write_tokens: 0,
      output_tokens: totals.output_tokens,
      num_model_requests: totals.runs,
      api_key_id: totals.key ?? null,
      model: totals.model ?? null,
      ...constantFields(CONSTANTS, query.group_by),
      output_reasoning_tokens: totals.reasoning_tokens,
      num_rounds: totals.rounds,
      inexact: totals.inexact,
    }));
  });
}
