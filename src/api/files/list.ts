import { z } from "zod";
import type { StoredFile } from "../../store/files.ts";
import { type Query, queryList, toWireList, withoutBrackets } from "../http/pages.ts";
import { validate } from "../run/decode/fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";

/** OpenAI's maximum and default page size. */
const MAX_FILES: number = 10_000;

const OPPOSITE = { asc: "desc", desc: "asc" } as const;

const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(MAX_FILES).default(MAX_FILES),
  order: z.enum(["asc", "desc"]).default("desc"),
  purpose: z.string().optional(),
  after: z.string().optional(),
  // Anthropic's names for `after`, the old and the new.
  after_id: z.string().optional(),
  page: z.string().optional(),
  before_id: z.string().optional(),
  ids: queryList(z.string()),
});

export async function readFilePage(
  scope: KeyScope,
  query: Query,
  show: (file: StoredFile) => object,
  containerId?: string,
): Promise<object> {
  const { order, after, after_id, page, before_id, ...filters } = validate(PAGE, withoutBrackets(query));
  const cursor = after || after_id || page;
  // Backwards, the page is the one that ends at `before_id`, and the client goes on from its `first_id`.
  const isBackwards = Boolean(before_id) && !cursor;
  const range = isBackwards
    ? { order: OPPOSITE[order], after: before_id }
    : { order, after: cursor, before: before_id };
  const { data, hasMore } = await scope.files.list({ ...filters, ...range, containerId }, memoryBudget(scope));
  const files = isBackwards ? data.toReversed() : data;
  return { ...toWireList(files, show, hasMore), next_page: hasMore && !isBackwards ? files.at(-1)?.id : null };
}
