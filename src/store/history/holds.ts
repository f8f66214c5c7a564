/** A stored value holds the files and containers that it names, so that they last as long as it does. */
import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";

interface ValueWithFiles {
  readonly container_id?: unknown;
  readonly environment?: { readonly container_id?: unknown } | null;
  readonly content?: unknown;
  readonly files?: unknown;
  /** A thread keeps each message in this field. */
  readonly message?: { readonly content?: unknown } | null;
}

/** The row that has the value: a link of a list, or an item of a conversation. `positionSql` has that id as `?1`. */
type Holder = { readonly linkHash: string } | { readonly conversationId: string; readonly positionSql: string };

/** The server makes files' ids, and none is longer. Thousands of long ones would hold the database for a while. */
const MAX_FILE_ID_CHARACTERS: number = 64;

const HELD_IDS: Readonly<Record<Database["kind"], string>> = {
  sqlite: "json_each(?3) held",
  postgres: "json_array_elements_text(?3) held (value)",
};

/** A client may name a container itself. Text that could not be such a name is never written as an id. */
export const isStorableId = (id: unknown): id is string => typeof id === "string" && /^[!-~]{1,512}$/.test(id);

export function listHeldIds({ container_id, environment, content, files, message }: ValueWithFiles): string[] {
  const parts: ({ file_id?: unknown } | null)[] = [content, files, message?.content].filter(Array.isArray).flat();
  const fileIds = parts
    .map((part) => part?.file_id)
    .filter((id) => typeof id === "string" && id.length <= MAX_FILE_ID_CHARACTERS);
  const ids = [container_id, environment?.container_id, ...fileIds];
  return [...new Set(ids.filter(isStorableId))];
}

/** One statement, however many ids there are. SQLite needs the `where` to parse what follows it. */
export function insertHolds(
  database: Database,
  owner: string,
  holder: Holder,
  heldIds: readonly string[],
): Compilable[] {
  if (heldIds.length === 0) return [];
  const [holderId, columns] =
    "linkHash" in holder
      ? [holder.linkHash, "?1, null, null"]
      : [holder.conversationId, `null, ?1, ${holder.positionSql}`];
  const rows = `select ?2, held.value, ${columns} from ${HELD_IDS[database.kind]} where true`;
  return [statement(`insert into holds ${rows} on conflict do nothing`, holderId, owner, JSON.stringify(heldIds))];
}
