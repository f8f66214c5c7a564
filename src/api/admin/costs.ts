import { z } from "zod";
import { type LabelledItem, lineItems } from "../../usage/line-items.ts";
import { toDollars } from "../../usage/money.ts";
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

const DAY: BucketWidth = { seconds: 86_400, usualLimit: 7, maxLimit: 180 };

const QUERY = BUCKET_QUERY.extend({
  bucket_width: z.literal("1d").optional(),
  line_items: queryList(z.string()),
  group_by: queryList(
    z.enum(["api_key_id", "line_item", ...Object.keys(LABEL_GROUPS), ...Object.keys(CONSTANT_GROUPS)]),
  ),
});

export function costsPage({ ledger, now }: Services, given: Query): Promise<object> {
  const query = validate(QUERY, withoutBrackets(given));
  const [isByKey, isByItem] = (["api_key_id", "line_item"] as const).map((group) => query.group_by?.includes(group));
  const labels = Object.entries(LABEL_GROUPS).flatMap(([group, label]) =>
    query.group_by?.includes(group) ? label : [],
  );
  return pageOfBuckets(query, DAY, now(), async (filter) => {
    const groups = new Map<string, [LabelledItem, ...LabelledItem[]]>();
    for (const item of await lineItems(ledger, filter, labels)) {
      if (query.line_items?.includes(item.name) === false) continue;
      // Unpriced usage is a separate result, with no amount.
      const whose = [isByKey && item.key, item.project, item.end_user];
      const group = JSON.stringify([whose, isByItem && item.name, item.costPicoUsd === null]);
      groups.set(group, [item, ...(groups.get(group) ?? [])]);
    }
    return [...groups.values()].map((items) => {
      const [{ key, name, bucket, costPicoUsd, project, end_user }] = items;
      const picoUsd = items.reduce((sum, item) => sum + (item.costPicoUsd ?? 0n), 0n);
      return {
        object: "organization.costs.result",
        ...(costPicoUsd === null
          ? { unpriced: true }
          : { amount: { value: Number(toDollars(picoUsd)), currency: "usd" }, cost_pico_usd: String(picoUsd) }),
        api_key_id: isByKey ? key : null,
        project_id: project ?? null,
        user_id: end_user ?? null,
        line_item: isByItem ? name : null,
        quantity: isByItem ? items.reduce((sum, { quantity }) => sum + quantity, 0) : null,
        quantity_unit: isByItem && bucket !== "tool" && bucket !== "adjustment" ? "tokens" : null,
        ...constantFields(CONSTANT_GROUPS, query.group_by),
      };
    });
  });
}
