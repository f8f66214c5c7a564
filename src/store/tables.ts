/** Both databases' tables after the latest migration. A time is milliseconds since 1970, or ISO 8601 in UTC. */
import type { Generated } from "kysely";
import type { Entry } from "./entry.ts";

/** The name of the key that created the row, or "" for none. No other key can see the row. */
type Owner = string;

/** In `stored_values.body`, `responses.body` and `responses.events`, long JSON is a pointer: see history/long-text.ts. */
export interface Tables {
  migrations: { version: number };
  secrets: { name: string; value: string };
  keys: {
    name: string;
    secret_hash: string;
    hint: string;
    admin: 0 | 1;
    created_at: string;
    revoked_at: string | null;
    /** JSON. */
    limits: string;
  };
  /** Money is an integer here, and `repairs` and `tags` are JSON. */
  ledger: Entry;
  open_rounds: {
    run_id: string;
    round: number;
    lease_id: string;
    key: string | null;
    started_at: string;
    /** Whether it counts as a request for the rate limit. Null in a row from format version 1. */
    opens_run: 0 | 1 | null;
    is_generating: 0 | 1;
    /** The round's prompt, admitted or not, and its output so far. */
    used_tokens: number;
    /** The round's reservation: the most that it may spend. */
    tokens: number;
    pico_usd: bigint;
    /** JSON: the entry to record if the round's process dies. */
    content: string;
  };
  /** The ledger's sums for each key and day in UTC, which a trigger keeps for the budgets. */
  spending: { key: string; day: string; tokens: number; pico_usd: bigint };
  /** Sums for the rate limits: a ring buffer of the last 64 seconds, so that a check is no slower for a busy key. */
  pace: { key: string; slot: number; last_at: string; runs: number; tokens: number };
  /** How many of a key's requests its limits refused on each day in UTC, by the error's code. */
  refusals: { key: string; day: string; code: string; requests: number };
  responses: {
    id: string;
    owner: Owner;
    expires_ms: number;
    /** Its history begins with this conversation: with its items up to `conversation_end`. */
    conversation_id: string | null;
    conversation_end: number | null;
    /** Null once the response has ended. */
    lease_id: string | null;
    /** JSON. Null in a response that an earlier release has deleted. */
    body: string | null;
    /** JSON. Only a background response has events. */
    events: string | null;
  };
  /** Requests from other processes to the one that is running a response. */
  wishes: { lease_id: string; response_id: string; wish: "cancel" | "follow" };
  /** JSON: events of a background response that another process is streaming, up to sequence number `next`. */
  relayed_events: { response_id: string; next: number; events: string };
  files: {
    id: string;
    owner: Owner;
    name: string;
    purpose: string;
    /** Set for a file that the python tool created. */
    container_id: string | null;
    size_bytes: number;
    created_ms: number;
    expires_ms: number;
    /** The expiry that the client asked for. Nothing extends it. */
    deadline_ms: number | null;
  };
  /** `start` is where the part lies in the file. */
  file_parts: { file_id: string; start: number; content: Uint8Array };
  containers: {
    owner: Owner;
    id: string;
    name: string;
    created_ms: number;
    active_ms: number;
    expires_ms: number;
    idle_ms: number | null;
    revision: string | null;
    /** JSON. */
    tools: string;
  };
  container_files: {
    owner: Owner;
    container_id: string;
    name: string;
    version: string;
    file_id: string | null;
    source: "user" | "assistant";
    is_removed: 0 | 1;
    input_identity: string | null;
  };
  /** A file or container that a link, or an item of a conversation, names. The row goes with that link or item. */
  holds: {
    owner: Owner;
    held_id: string;
    link_hash: string | null;
    conversation_id: string | null;
    position: number | null;
  };
  /** JSON, or a piece of a long text, once for each owner. `size_bytes` is what it counts as in memory. */
  stored_values: { hash: string; owner: Owner; size_bytes: number; is_compaction: 0 | 1; body: string };
  /** One value of a list. Its hash covers its parent's, so lists that begin alike share their links. */
  links: {
    hash: string;
    owner: Owner;
    parent: string | null;
    value_hash: string;
    item_id: string | null;
    /** The response whose output it is. That may since have been removed. */
    made_by: string | null;
  };
  /** A list either expires, or goes with a response or a value. `head` is its last link, and `note` is JSON. */
  lists: {
    owner: Owner;
    name: string;
    head: string | null;
    expires_ms: number | null;
    response_id: string | null;
    note: string | null;
    value_hash: string | null;
  };
  conversation_items: { conversation_id: string; position: number; owner: Owner; item_id: string; value_hash: string };
  /** Positions of a conversation whose items are still being written. They are hidden for as long as the row exists. */
  additions: { id: string; conversation_id: string; after_position: number; last_position: number; expires_ms: number };
  /** Links and values that a deleted row used. Each is removed if nothing else does. */
  released: { id: Generated<number>; owner: Owner; hash: string };
  /** An owner's stored bytes are the sum of its rows, which triggers keep. */
  storage: { owner: Owner; slot: number; bytes: number };
  /** An approval that has been used. `lease_id` is null once its run has ended, and the call's item is known. */
  approvals: {
    hash: string;
    call_hash: string;
    claim_id: string;
    lease_id: string | null;
    item_id: string | null;
    status: string | null;
  };
  conversations: {
    id: string;
    owner: Owner;
    created_ms: number;
    metadata: string;
    last_position: Generated<number>;
    /** Its items are being removed. */
    is_deleted: Generated<0 | 1>;
  };
}
