import { z } from "zod";
import type { StoredFile } from "../../store/files.ts";
import { type Query, queryList, toWireList, withoutBrackets } from "../http/pages.ts";
import { validate } from "../run/decode/fields.ts";

/** OpenAI's maximum and default page size. */
const MAX_FILES: number = 10_000;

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

/** The cursor is compared, not looked up, since a client may delete that file before it asks for the next page. */
export function pageOfFiles(byId: readonly StoredFile[], query: Query, show: (file: StoredFile) => object): object {
  const { limit, order, purpose, after, after_id, page, before_id, ids } = validate(PAGE, withoutBrackets(query));
  const cursor = after || after_id || page;
  const precedes = (one: string, other: string): boolean => (order === "asc" ? one < other : one > other);
  const rest = (order === "asc" ? byId : byId.toReversed())
    .filter((file) => (purpose === undefined || file.purpose === purpose) && (ids?.includes(file.id) ?? true))
    .filter(({ id }) => (!cursor || precedes(cursor, id)) && (!before_id || precedes(id, before_id)));
  // Backwards, the page is the one that ends at `before_id`, and the client goes on from its `first_id`.
  const isBackwards = Boolean(before_id) && !cursor;
  const [files, hasMore] = [isBackwards ? rest.slice(-limit) : rest.slice(0, limit), rest.length > limit];
  return { ...toWireList(files, show, hasMore), next_page: hasMore && !isBackwards ? files.at(-1)?.id : null };
}
