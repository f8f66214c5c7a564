/** The database's tables, as the latest migration leaves them. Times are milliseconds since 1970. */
import type { Generated } from "kysely";

export interface Tables {
  migrations: { version: number };
  secrets: { name: string; value: string };
  /** A process renews its lease while it has work open. Work whose lease has run out was interrupted. */
  leases: { id: string; expires_ms: number };
  responses: {
    id: string;
    expires_ms: number;
    previous_id: string | null;
    /** It followed the items of this conversation, up to this position. */
    conversation_id: string | null;
    conversation_end: number | null;
    /** Null once it has ended. */
    lease_id: string | null;
    /** JSON. Null once it is deleted; its items then stay for as long as a later response builds on them. */
    body: string | null;
    /** JSON, of a background response. */
    events: string | null;
  };
  conversations: { id: string; created_ms: number; metadata: string };
  /** An item belongs to one response or to one conversation. */
  items: {
    position: Generated<number>;
    id: string;
    response_id: string | null;
    conversation_id: string | null;
    is_output: 0 | 1;
    /** JSON. */
    body: string;
  };
}
