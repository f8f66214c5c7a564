/** The tables of stored history, as SQLite's format 3 and PostgreSQL's format 2 make them. ../tables.ts describes them. */
import { createReportTables } from "../report-schema.ts";
import type { SchemaDialect } from "../schema-dialect.ts";

/** What a row is counted as in a key's storage, beside its text. */
export const ROW_BYTES: number = 256;

const length = (column: string): string => `coalesce(octet_length(${column}), 0)`;

/** What each row of these tables adds to its owner's storage. `row` is the row's name in the SQL. */
export const STORED_BYTES: Readonly<Record<string, (row: string) => string>> = {
  stored_values: (row) => `${ROW_BYTES} + ${length(`${row}.body`)}`,
  links: (row) => `${ROW_BYTES} + ${length(`${row}.item_id`)}`,
  lists: (row) => `${ROW_BYTES} + ${length(`${row}.note`)}`,
  responses: (row) => `${ROW_BYTES} + ${length(`${row}.body`)} + ${length(`${row}.events`)}`,
  conversations: (row) => `${ROW_BYTES} + ${length(`${row}.metadata`)}`,
  conversation_items: (row) => `${ROW_BYTES} + ${length(`${row}.item_id`)}`,
  files: (row) => `${ROW_BYTES} + ${row}.size_bytes`,
  containers: () => `${ROW_BYTES}`,
  container_files: (row) => `${ROW_BYTES} + ${length(`${row}.name`)}`,
  holds: (row) => `${ROW_BYTES} + ${length(`${row}.held_id`)}`,
};

/** The tables whose counted columns are ever updated. */
export const UPDATED_TABLES: readonly string[] = ["responses", "conversations"];

/** The hashes that a deleted row referred to. Each may now be unused. */
export const RELEASED_COLUMNS: Readonly<Record<string, readonly string[]>> = {
  lists: ["head"],
  links: ["parent", "value_hash"],
  conversation_items: ["value_hash"],
};

const createTables = ({ text, integer, bytes, serial, options }: SchemaDialect): string[] => [
  `create table stored_values (
    hash ${text} primary key, owner ${text} not null, size_bytes ${integer} not null, is_compaction integer not null,
    body text not null
  ) ${options}`,
  `create table links (
    hash ${text} primary key, owner ${text} not null, parent ${text} references links (hash),
    value_hash ${text} not null references stored_values (hash), item_id ${text}, made_by ${text}
  ) ${options}`,
  "create index links_by_parent on links (parent) where parent is not null",
  "create index links_by_value on links (value_hash)",
  "create index links_by_item on links (owner, item_id, made_by) where item_id is not null",
  `create table lists (
    owner ${text} not null, name ${text} not null, head ${text} references links (hash), expires_ms ${integer},
    response_id ${text} references responses (id) on delete cascade, note text,
    value_hash ${text} references stored_values (hash) on delete cascade, primary key (owner, name)
  ) ${options}`,
  "create index lists_by_head on lists (head) where head is not null",
  "create index lists_by_expiry on lists (expires_ms) where expires_ms is not null",
  "create index lists_by_response on lists (response_id) where response_id is not null",
  "create index lists_by_value on lists (value_hash) where value_hash is not null",
  "create index responses_by_owner on responses (owner, id)",

  `alter table conversations add column last_position ${integer} not null default 0`,
  "alter table conversations add column is_deleted integer not null default 0",
  "create index conversations_by_owner on conversations (owner)",
  "create index conversations_deleted on conversations (id) where is_deleted = 1",
  `create table conversation_items (
    conversation_id ${text} not null references conversations (id) on delete cascade, position ${integer} not null,
    owner ${text} not null, item_id ${text} not null, value_hash ${text} not null references stored_values (hash),
    primary key (conversation_id, position)
  ) ${options}`,
  "create index conversation_items_by_item on conversation_items (owner, item_id, conversation_id, position)",
  "create index conversation_items_by_value on conversation_items (value_hash)",
  `create table additions (
    id ${text} primary key, conversation_id ${text} not null references conversations (id) on delete cascade,
    after_position ${integer} not null, last_position ${integer} not null, expires_ms ${integer} not null
  ) ${options}`,
  "create index additions_by_conversation on additions (conversation_id)",

  `create table holds (
    owner ${text} not null, held_id ${text} not null, link_hash ${text} references links (hash) on delete cascade,
    conversation_id ${text}, position ${integer},
    foreign key (conversation_id, position) references conversation_items (conversation_id, position) on delete cascade
  ) ${options}`,
  "create index holds_by_held on holds (owner, held_id)",
  "create unique index holds_by_link on holds (link_hash, held_id)",
  "create index holds_by_conversation on holds (conversation_id, position)",
  `create table released (id ${serial}, owner ${text} not null, hash ${text} not null) ${options}`,
  "create index released_by_owner on released (owner, id)",
  `create table storage (
    owner ${text} not null, slot integer not null, bytes ${integer} not null, primary key (owner, slot)
  ) ${options}`,
  `create table approvals (
    hash ${text} primary key, call_hash ${text} not null, claim_id ${text} not null, lease_id ${text}, item_id ${text},
    status text
  ) ${options}`,

  `alter table files add column deadline_ms ${integer}`,
  "create index files_in_order on files (owner, id)",
  // An upload that was to last less than the default 30 days may have had that deadline from its client.
  "update files set deadline_ms = expires_ms where container_id is null and expires_ms - created_ms < 2592000000",
  `create table file_parts (
    file_id ${text} not null references files (id) on delete cascade, start ${integer} not null, content ${bytes} not null,
    primary key (file_id, start)
  ) ${options}`,
  `create table containers (
    owner ${text} not null, id ${text} not null, name ${text} not null, created_ms ${integer} not null,
    active_ms ${integer} not null, expires_ms ${integer} not null, idle_ms ${integer}, revision text, tools text not null,
    primary key (owner, id)
  ) ${options}`,
  "create index containers_by_expiry on containers (expires_ms)",
  `create table container_files (
    owner ${text} not null, container_id ${text} not null, name ${text} not null, version text not null, file_id ${text},
    source text not null, is_removed integer not null, input_identity text, primary key (owner, container_id, name),
    foreign key (owner, container_id) references containers (owner, id) on delete cascade
  ) ${options}`,
  "create index container_files_by_file on container_files (file_id)",
];

/** An item of an earlier release is named by its position, which no hash can equal. */
const oldHash = (position: string): string => `'#' || ${position}`;
/** SQLite reads a whole file to cut out each part, so these are larger than new ones. */
const OLD_PART_BYTES: number = 4 * 2 ** 20;
const LAST_OWN_ITEM: string = "(select max(position) from items where response_id = responses.id)";

/** Earlier releases kept a row for each item, and each response pointed to the one before it. */
const convertItems = ({ integer, heldIds }: SchemaDialect): string[] => [
  `create table chains as with recursive chain (id, base, head, conversation_id, conversation_end) as (
    select id, cast(null as ${integer}), ${LAST_OWN_ITEM}, conversation_id, conversation_end
    from responses where previous_id is null
    union all select responses.id, chain.head, coalesce(${LAST_OWN_ITEM}, chain.head), chain.conversation_id, chain.conversation_end
    from chain join responses on responses.previous_id = chain.id
  ) select * from chain`,
  "create unique index chains_by_id on chains (id)",
  `insert into stored_values select ${oldHash("position")}, owner, octet_length(body), 0, body from items`,
  `insert into links
    select ${oldHash("position")}, owner,
      ${oldHash("coalesce(lag(position) over (partition by response_id order by position), base)")},
      ${oldHash("position")}, items.id, case when is_output = 1 then response_id end
    from items join chains on chains.id = response_id order by position`,
  `insert into lists select owner, 'items/' || id, ${oldHash("head")}, null, id, null, null from chains join responses using (id)`,
  `update responses set conversation_id = chains.conversation_id, conversation_end = chains.conversation_end
    from chains where chains.id = responses.id and previous_id is not null and chains.conversation_id is not null`,
  `insert into conversation_items
    select conversation_id, position, owner, id, ${oldHash("position")} from items where conversation_id is not null`,
  // A response may point to a position whose item has since been deleted.
  `update conversations set last_position = (
    select coalesce(max(position), 0) from (select position from items union all select conversation_end from responses) used
  )`,
  `insert into holds select distinct
      owner, held_id, case when response_id is not null then ${oldHash("position")} end, conversation_id,
      case when conversation_id is not null then position end
    from items join (${heldIds}) held using (position) where length(held_id) <= 512`,
  `insert into containers
    select owner, container_id, 'auto', min(created_ms), max(created_ms), max(expires_ms), null, null, '["python"]'
    from files where container_id is not null group by owner, container_id`,
  `insert into container_files select owner, container_id, name, max(id), max(id), 'assistant', 0, null
    from files where container_id is not null group by owner, container_id, name`,
  `insert into file_parts
    with recursive starts (start) as (
      select 0 union all select start + ${OLD_PART_BYTES} from starts where start < (select max(size_bytes) from files)
    ) select id, start, substr(content, start + 1, ${OLD_PART_BYTES}) from files join starts on start < octet_length(content)`,
  "alter table files drop column content",
  "drop table chains",
  "drop table items",
  "drop index responses_by_previous",
  "alter table responses drop column previous_id",
];

const countStorage = (): string => {
  const rows = Object.entries(STORED_BYTES).map(
    ([table, bytes]) => `select owner, ${bytes(table)} as bytes from ${table}`,
  );
  return `insert into storage select owner, 0, sum(bytes) from (${rows.join(" union all ")}) counted group by owner`;
};

/** Each database adds its own triggers after these, from `STORED_BYTES` and `RELEASED_COLUMNS`. */
export const buildHistorySchema = (dialect: SchemaDialect): string[] => [
  ...createTables(dialect),
  ...createReportTables(dialect),
  ...convertItems(dialect),
  countStorage(),
];

/** A key that holds over half of the default quota at the upgrade gets twice its use, so that it goes on working. */
export const UPGRADE_QUOTAS: string =
  "(select owner, bytes / 524288 + 1 as storage_mb from storage where bytes > 536870912) large";
