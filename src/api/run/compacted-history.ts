/** A compacted history, which a client keeps and sends back in place of the turns, but can neither read nor change. */
import { z } from "zod";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { FILE_REFERENCE } from "../files/attachments.ts";
import type { Seal } from "./seal.ts";

/** Clients store these, so every released form must stay readable. */
const COMPACTED_HISTORY = z.object({
  /** The messages that were kept word for word, and the summary. */
  turns: z.array(z.object({ kind: z.enum(["user", "developer"]), text: z.string() })),
  /** The system and developer messages that the history began with. */
  instructions: z.array(z.string()).optional(),
  containerId: z.string().optional(),
  files: z.array(FILE_REFERENCE).optional(),
  /** The Responses items that added tools or changed a setting. */
  settings: z.array(z.looseObject({ type: z.string() })).optional(),
});

export type CompactedHistory = z.output<typeof COMPACTED_HISTORY>;

export const sealHistory = (seal: Seal, history: CompactedHistory): string => seal.encrypt(JSON.stringify(history));

/** Going on without it would lose the whole conversation in silence, so one that cannot be read is refused. */
export function openHistory(seal: Seal, sealed: string, param: string): CompactedHistory {
  const history = COMPACTED_HISTORY.safeParse(parseJson(seal.decrypt(sealed) ?? ""));
  if (history.success) return history.data;
  throw new RuntimeError({
    code: "invalid_encrypted_content",
    param,
    problem: `${param} was changed, or was not made with this server's data folder and API key.`,
    remedy: "Send the history that it stood for.",
  });
}
