/** The guest runs the model's code, so nothing that it says is trusted. */
import { z } from "zod";
import type { ToolFile } from "../tool.ts";
import type { Inbox } from "./inbox.ts";
import { FILE_LIMITS, type FromGuest, PROGRESS_LIMITS, type Progress } from "./protocol.ts";

export interface GuestReply {
  readonly message: Exclude<FromGuest, { type: "file" | "progress" }>;
  readonly files: readonly ToolFile[];
  /** Files that were dropped for their names. */
  readonly misnamed: readonly string[];
}

const MAX_NAME_CHARACTERS: number = 1024;
const MAX_NOTE_CHARACTERS: number = 8192;
/** The longest escape in JSON: `\u0000`. */
const BYTES_PER_CHARACTER: number = 6;

const FROM_GUEST: z.ZodType<FromGuest> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("ready") }),
  z.object({ type: z.literal("progress"), output: z.string(), residentBytes: z.number().optional() }),
  z.object({ type: z.literal("file"), name: z.string(), size: z.int().nonnegative() }),
  z.object({
    type: z.literal("result"),
    output: z.string(),
    failed: z.boolean(),
    notes: z.string().max(MAX_NOTE_CHARACTERS).optional(),
  }),
  z.object({ type: z.literal("crash"), output: z.string() }),
]);

export const isSubpath = (name: string): boolean => name.split("/").every((part) => !/^\.{0,2}$|\0/.test(part));

/** Whoever gets the name may save under it on any system, or show it in a terminal. */
const isSafeName = (name: string): boolean =>
  name.length <= MAX_NAME_CHARACTERS && isSubpath(name) && !/^[a-z]:|[\\\p{Cc}\p{Cs}\p{Bidi_Control}]/iu.test(name);

/** Rejects when the guest has exited, sends an invalid message or exceeds a limit. */
export async function readReply(
  inbox: Inbox,
  outputCharacters: number,
  onProgress?: (progress: Progress) => void,
): Promise<GuestReply> {
  // Python counts a surrogate pair as one character, and clipping adds a line of its own.
  const maxCharacters = 2 * outputCharacters + 100;
  const files = new Map<string, ToolFile>();
  const misnamed: string[] = [];
  let spareBytes = FILE_LIMITS.bytes;
  const startedMs = performance.now();
  let fileCount = 0;
  let progressCount = 0;
  while (fileCount <= FILE_LIMITS.count) {
    const message = FROM_GUEST.parse(await inbox.message(BYTES_PER_CHARACTER * (maxCharacters + MAX_NOTE_CHARACTERS)));
    if ("output" in message && message.output.length > maxCharacters) break;
    if (message.type === "progress") {
      const intervals = (performance.now() - startedMs) / PROGRESS_LIMITS.intervalMs;
      if (++progressCount > PROGRESS_LIMITS.burst + intervals) break;
      onProgress?.(message);
      continue;
    }
    if (message.type !== "file") return { message, files: [...files.values()], misnamed };
    const { name, size } = message;
    fileCount += 1;
    spareBytes -= size;
    if (spareBytes < 0) break;
    const bytes = await inbox.bytes(size);
    if (isSafeName(name)) files.set(name, { name, bytes });
    else misnamed.push(name.slice(0, 80));
  }
  throw new Error("The reply is over a limit.");
}
