/** What OpenAI's usage and costs routes share: a query over time, answered as pages of buckets. */
import { z } from "zod";
import { NO_KEY } from "../../store/keys.ts";
import type { Filter } from "../../store/ledger-reader.ts";
import { parseLabel } from "../../usage/labels.ts";
import { queryList } from "../http/pages.ts";
import { invalid } from "../run/decode/fields.ts";

/** The end of the year 9999, past which times no longer sort as text. */
const LAST_SECOND: number = 253_402_300_799;

const seconds = z.coerce.number().int().min(0).max(LAST_SECOND);

export const BUCKET_QUERY = z.object({
  start_time: seconds,
  end_time: seconds.optional(),
  limit: z.coerce.number().int().min(1).optional(),
  page: seconds.optional(),
  api_key_ids: queryList(z.string()),
  project_ids: queryList(z.string()),
});

export interface BucketWidth {
  readonly seconds: number;
  readonly usualLimit: number;
  readonly maxLimit: number;
}

export const LABEL_GROUPS = { project_id: "project", user_id: "end_user" } as const;

/** The `group_by` fields that do not apply here, each with its constant value. */
export const CONSTANT_GROUPS = {
  api_source: "unlabeled",
  completion_window: "unlabeled",
} as const;

/** A result has null for each group that was not asked for. */
export const constantFields = (constants: object, asked: readonly string[] | undefined): object =>
  Object.fromEntries(Object.entries(constants).map(([name, value]) => [name, asked?.includes(name) ? value : null]));

const toIsoTime = (at: number): string => new Date(at * 1000).toISOString();

/** Buckets end on whole minutes, hours or days in UTC. The first and the last are cut to the times asked for. */
export async function pageOfBuckets(
  query: z.output<typeof BUCKET_QUERY>,
  width: BucketWidth,
  now: Date,
  resultsIn: (filter: Filter) => Promise<object[]>,
): Promise<object> {
  const { start_time, end_time = Math.floor(now.getTime() / 1000) + 1, limit = width.usualLimit, page } = query;
  if (limit > width.maxLimit) throw invalid("limit", `it must not exceed ${width.maxLimit} at this bucket_width`);
  if (query.end_time !== undefined && end_time <= start_time) throw invalid("end_time", "it must be after start_time");
  const projects = query.project_ids?.map(parseLabel);
  const keys = query.api_key_ids?.map((key) => (key === NO_KEY ? null : key));
  const data: object[] = [];
  let start = Math.max(start_time, page ?? 0);
  while (start < end_time && data.length < limit) {
    const end = Math.min(start - (start % width.seconds) + width.seconds, query.end_time ?? LAST_SECOND);
    const results = await resultsIn({ since: toIsoTime(start), until: toIsoTime(end), keys, projects });
    data.push({ object: "bucket", start_time: start, end_time: end, results });
    start = end;
  }
  return { object: "page", data, has_more: start < end_time, next_page: start < end_time ? String(start) : null };
}
