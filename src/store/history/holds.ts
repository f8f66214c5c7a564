/** A stored value holds the files and containers that it names, so that they last as long as it does. */
import type { Compilable } from "kysely";
import { BATCH_ROWS, insertRows } from "./batches.ts";

interface ValueWithFiles {
  readonly container_id?: unknown;
  readonly environment?: { readonly container_id?: unknown } | null;
  readonly content?: unknown;
  readonly files?: unknown;
  /** A thread keeps each message in this field. */
  readonly message?: { readonly content?: unknown } | null;
}

/** The row that has the value: a link of a list, or an item of a conversation. */
export type Holder =
  readonly [linkHash: string, null, null] | readonly [null, conversationId: string, position: number];

/** A client may name a container itself. Text that could not be such a name is never written as an id. */
export const isStorableId = (id: unknown): id is string => typeof id === "string" && /^[!-~]{1,512}$/.test(id);

export function listHeldIds({ container_id, environment, content, files, message }: ValueWithFiles): string[] {
  const parts: ({ file_id?: unknown } | null)[] = [content, files, message?.content].filter(Array.isArray).flat();
  const ids = [container_id, environment?.container_id, ...parts.map((part) => part?.file_id)];
  return [...new Set(ids.filter(isStorableId))];
}

export function insertHolds(owner: string, holders: readonly (readonly [Holder, readonly string[]])[]): Compilable[] {
  const rows = holders.flatMap(([holder, heldIds]) => heldIds.map((id) => [owner, id, ...holder]));
  const batches = Array.from({ length: Math.ceil(rows.length / BATCH_ROWS) }, (_, index) =>
    rows.slice(index * BATCH_ROWS, (index + 1) * BATCH_ROWS),
  );
  return batches.flatMap((batch) => insertRows("holds", batch));
}
