/** Finding an owner's stored items by their ids. */
import { sql as raw } from "kysely";
import { LEDGER_SQL } from "../ledger-sql.ts";
import { BATCH_ROWS } from "./batches.ts";
import type { ListPlace } from "./list-writer.ts";
import type { LinkReference } from "./scan.ts";
import {
  type EncodedValue,
  encodeValue,
  loadValues,
  mapInSlices,
  type ReadBudget,
  sumSizes,
  type ValueReference,
} from "./values.ts";

const TAILS_PER_QUERY: number = 50;
const SHORT_ITEM_BYTES: number = 2 ** 16;

/** The store keeps an item as it is given, and knows only its id, and whether it is a compaction. */
export interface Identified {
  readonly id: string;
}

export const encodeItems = (owner: string, items: readonly Identified[]): Promise<EncodedValue[]> =>
  mapInSlices(items, (item) => encodeValue(owner, item, item.id));

/** The name of the list that has a response's whole history: earlier turns, its input, and then its output. */
export const itemListName = (responseId: string): string => `items/${responseId}`;

interface FoundItem extends ValueReference {
  readonly item_id: string;
  /** The response that made it, if that is still stored. */
  readonly made_by: string | null;
}

/** A client may have sent an item back with less in it, so the response that made it is asked first. */
async function findItemReferences({ database, owner, nowMs }: ListPlace, ids: readonly string[]): Promise<FoundItem[]> {
  const distinct = [...new Set(ids)];
  const isAsked = raw`held.owner = ${owner} and held.item_id = asked.id`;
  const fromOutput = raw`from links held where ${isAsked} and held.made_by is not null
    and (select expires_ms from responses where responses.id = held.made_by) > ${nowMs()} order by held.made_by limit 1`;
  const found: FoundItem[] = [];
  for (let start = 0; start < distinct.length; start += BATCH_ROWS) {
    const query = raw<FoundItem>`
      with asked (id) as ${LEDGER_SQL[database.kind].listOf(distinct.slice(start, start + BATCH_ROWS))},
      places as materialized (
        select asked.id as item_id, (select held.made_by ${fromOutput}) as made_by, coalesce(
          (select held.value_hash ${fromOutput}),
          (select held.value_hash from conversation_items held where ${isAsked} order by conversation_id, position limit 1),
          (select held.value_hash from links held where ${isAsked} and held.made_by is null limit 1)
        ) as value_hash from asked
      ) select places.*, size_bytes, is_compaction from places join stored_values on hash = value_hash`;
    found.push(...(await database.read({ compile: () => query.compile(database.sql) })));
  }
  return found;
}

interface TailLink extends LinkReference {
  readonly response_id: string;
}

/** The end of each response's history, oldest first: the item before its output, and then its output. */
function findTails({ database, owner }: ListPlace, responseIds: readonly string[]): Promise<TailLink[]> {
  const link = raw`links.parent, links.value_hash, links.item_id, links.made_by`;
  const query = raw<TailLink>`
    with recursive tail as (
      select response_id, 1 as depth, ${link} from lists join links on links.hash = head
      where lists.owner = ${owner} and name in ${LEDGER_SQL[database.kind].listOf(responseIds.map(itemListName))}
      union all select response_id, depth + 1, ${link} from tail join links on links.hash = tail.parent
      where tail.made_by = response_id
    ) select tail.*, size_bytes, is_compaction from tail join stored_values on hash = value_hash order by depth desc`;
  return database.read({ compile: () => query.compile(database.sql) });
}

/** An id that is given twice is counted twice, since the request then has the item twice. */
export async function findItems<Item extends Identified>(
  place: ListPlace,
  ids: readonly string[],
  budget: ReadBudget,
): Promise<Map<string, Item>> {
  const references = await findItemReferences(place, ids);
  const sizes = new Map(references.map(({ item_id, size_bytes }) => [item_id, size_bytes]));
  budget(ids.reduce((sum, id) => sum + (sizes.get(id) ?? 0), 0));
  return new Map((await loadValues<Item>(place.database, references)).map((item) => [item.id, item]));
}

/** For each of these items that a stored response made, that response's whole output. */
export async function findOutputs<Item>(
  place: ListPlace,
  itemIds: readonly string[],
  budget: ReadBudget,
): Promise<Map<string, Item[]>> {
  const made = (await findItemReferences(place, itemIds)).flatMap(({ item_id, made_by }) =>
    made_by ? [{ item_id, made_by }] : [],
  );
  const outputs = new Map<string, Item[]>(made.map(({ made_by }) => [made_by, []]));
  const responseIds = [...outputs.keys()];
  for (let start = 0; start < responseIds.length; start += TAILS_PER_QUERY) {
    const tails = await findTails(place, responseIds.slice(start, start + TAILS_PER_QUERY));
    const own = tails.filter(({ made_by, response_id }) => made_by === response_id);
    budget(sumSizes(own));
    const items = await loadValues<Item>(place.database, own);
    for (const [index, { response_id }] of own.entries()) outputs.get(response_id)?.push(items[index] as Item);
  }
  return new Map(made.map(({ item_id, made_by }) => [item_id, outputs.get(made_by) ?? []]));
}

/** The item that each response answered, unless it is long. */
export async function findLastInputs<Item>(
  place: ListPlace,
  responseIds: readonly string[],
): Promise<Map<string, Item>> {
  const tails = await findTails(place, responseIds);
  const inputs = tails.filter(
    ({ made_by, response_id, size_bytes }) => made_by !== response_id && size_bytes <= SHORT_ITEM_BYTES,
  );
  const items = await loadValues<Item>(place.database, inputs);
  return new Map(inputs.map(({ response_id }, index) => [response_id, items[index] as Item]));
}
