/** Reading a history from its newest value backwards: for a prompt, or for one page of a listing. */
import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";
import { splitIntoBatches } from "./batches.ts";
import { deletedMeanwhile } from "./long-text.ts";
import { readInTurn } from "./turns.ts";
import { loadValues, type ReadBudget, sumSizes, type ValueReference } from "./values.ts";

export const SCAN_ROWS: number = 1000;
/** A page of a listing ends early, at this size. */
export const PAGE_BYTES: number = 4 * 2 ** 20;

/** Pages of references, newest first. */
export type Scan<Reference extends ValueReference = ValueReference> = AsyncIterable<readonly Reference[]>;

export interface LinkReference extends ValueReference {
  readonly parent: string | null;
  /** The response whose output this is. */
  readonly made_by: string | null;
}

const LINK: string = "links.parent, links.value_hash, links.item_id, links.made_by, it.size_bytes, it.is_compaction";
const WITH_VALUE: string = "join stored_values it on it.hash = links.value_hash";

/** A page ends at a compaction, since most readers stop there. */
const WALK: string = `
  with recursive walk as (
    select 1 as depth, ${LINK} from links ${WITH_VALUE} where links.hash = ?1
    union all select depth + 1, ${LINK} from walk join links on links.hash = walk.parent ${WITH_VALUE}
    where depth < ${SCAN_ROWS} and walk.is_compaction = 0
  ) select parent, value_hash, item_id, made_by, size_bytes, is_compaction from walk order by depth`;

export async function* scanLinks(database: Database, head: string | null): Scan<LinkReference> {
  for (let [next, step] = [head, 0]; next !== null; step += 1) {
    const page = await readInTurn(database, statement(WALK, next) as Compilable<LinkReference>, step);
    const oldest = page.at(-1);
    if (oldest === undefined) throw deletedMeanwhile();
    yield page;
    next = oldest.parent;
  }
}

/** What a continuation needs, newest first: the latest compaction and all that follows it. */
export async function findCurrent(scan: Scan, budget: ReadBudget): Promise<ValueReference[]> {
  const references: ValueReference[] = [];
  for await (const page of scan) {
    const compaction = page.findIndex(({ is_compaction }) => is_compaction === 1);
    const needed = compaction < 0 ? page : page.slice(0, compaction + 1);
    budget(sumSizes(needed));
    references.push(...needed);
    if (compaction >= 0) break;
  }
  return references;
}

/** Oldest first. */
export const readCurrent = async <Value>(database: Database, scan: Scan, budget: ReadBudget): Promise<Value[]> =>
  loadValues(database, (await findCurrent(scan, budget)).reverse());

export interface PageQuery {
  readonly limit: number;
  readonly order: "asc" | "desc";
  readonly after?: string;
}

export interface Page<Value> {
  readonly data: Value[];
  readonly hasMore: boolean;
}

/** Undefined if no item has the id `after`. Only the page's own values are loaded. */
export async function readPage<Value>(
  database: Database,
  scan: Scan,
  query: PageQuery,
  budget: ReadBudget,
): Promise<Page<Value> | undefined> {
  const following = await (query.order === "asc" ? findNewer : findOlder)(scan, query);
  if (following === undefined) return undefined;
  const [page = []] = splitIntoBatches(following, query.limit, PAGE_BYTES);
  budget(sumSizes(page));
  return { data: await loadValues(database, page), hasMore: page.length < following.length };
}

// Clients choose ids and may repeat one. Both orders go on from its last occurrence, which keeps paging from looping.

async function findNewer(scan: Scan, { limit, after }: PageQuery): Promise<ValueReference[] | undefined> {
  let newer: ValueReference[] = [];
  for await (const page of scan) {
    const cursor = page.findIndex(({ item_id }) => item_id === after);
    newer = [...newer, ...(cursor < 0 ? page : page.slice(0, cursor))].slice(-limit - 1);
    if (cursor >= 0) return newer.reverse();
  }
  return after === undefined ? newer.reverse() : undefined;
}

async function findOlder(scan: Scan, { limit, after }: PageQuery): Promise<ValueReference[] | undefined> {
  let older: ValueReference[] | undefined = after === undefined ? [] : undefined;
  for await (const page of scan) {
    const cursor = page.findLastIndex(({ item_id }) => item_id === after);
    older = (cursor < 0 ? older?.concat(page) : page.slice(cursor + 1))?.slice(0, limit + 1);
    if (after === undefined && older?.length === limit + 1) break;
  }
  return older;
}
