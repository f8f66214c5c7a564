/** The guest runs the model's code, so nothing that it says is trusted. */
import { z } from "zod";
import type { ToolFile } from "../tool.ts";
import type { Inbox } from "./inbox.ts";
import { FILE_LIMITS, type FromGuest, PROGRESS_LIMITS, type Progress } from "./protocol.ts";

export interface GuestReply {
  readonly message: Exclude<FromGuest, { type: "file" | "archive" | "removed" | "progress" }>;
  readonly files: readonly ToolFile[];
  /** Files that were dropped for their names. */
  readonly misnamed: readonly string[];
  /** Files that were given or handed back earlier, and are now gone or in the archive. */
  readonly removed: readonly string[];
  readonly archive?: Uint8Array;
}

/** A guest sends an archive in pieces of a megabyte. */
const MAX_ARCHIVE_PIECES: number = 256;
const MAX_NAME_CHARACTERS: number = 1024;
const MAX_NOTE_CHARACTERS: number = 8192;
/** The longest escape in JSON: `\u0000`. */
const BYTES_PER_CHARACTER: number = 6;

const FROM_GUEST: z.ZodType<FromGuest> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("ready") }),
  z.object({ type: z.literal("progress"), output: z.string(), residentBytes: z.number().optional() }),
  z.object({ type: z.literal("file"), name: z.string(), size: z.int().nonnegative() }),
  z.object({ type: z.literal("archive"), size: z.int().min(1) }),
  z.object({ type: z.literal("removed"), name: z.string() }),
  z.object({
    type: z.literal("result"),
    output: z.string(),
    failed: z.boolean(),
    command: z.object({ stderr: z.string(), exitCode: z.int().nullable() }).optional(),
    hasArchive: z.boolean().optional(),
    notes: z.string().max(MAX_NOTE_CHARACTERS).optional(),
  }),
  z.object({ type: z.literal("crash"), output: z.string() }),
]);

export const isSubpath = (name: string): boolean => name.split("/").every((part) => !/^\.{0,2}$|\0/.test(part));

const isStorableName = (name: string): boolean =>
  name.length <= MAX_NAME_CHARACTERS && isSubpath(name) && !/\p{Cs}/u.test(name);

/** Whoever gets the name may save under it on any system, or show it in a terminal. */
const isSafeName = (name: string): boolean =>
  isStorableName(name) && !/^[a-z]:|[\\\p{Cc}\p{Bidi_Control}]/iu.test(name);

function checkLimit(isWithin: boolean): void {
  if (!isWithin) throw new Error("The reply is over a limit.");
}

/** Rejects when the guest has exited, sends an invalid message or exceeds a limit. */
export async function readReply(
  inbox: Inbox,
  outputCharacters: number,
  onProgress?: (progress: Progress) => void,
): Promise<GuestReply> {
  // Python counts a surrogate pair as one character, and clipping adds a line of its own.
  const maxCharacters = 2 * outputCharacters + 100;
  const maxLineBytes = BYTES_PER_CHARACTER * (2 * maxCharacters + MAX_NOTE_CHARACTERS);
  const files = new Map<string, ToolFile>();
  const misnamed: string[] = [];
  const removed: string[] = [];
  const pieces: Uint8Array[] = [];
  const spare: Record<keyof typeof FILE_LIMITS, number> = { ...FILE_LIMITS };
  const spend = (limit: keyof typeof spare, amount: number): void => {
    spare[limit] -= amount;
    checkLimit(spare[limit] >= 0);
  };
  const startedMs = performance.now();
  let progressCount = 0;
  for (;;) {
    const message = FROM_GUEST.parse(await inbox.message(maxLineBytes));
    if ("output" in message) checkLimit(message.output.length <= maxCharacters);
    if (message.type === "progress") {
      const intervals = (performance.now() - startedMs) / PROGRESS_LIMITS.intervalMs;
      checkLimit(++progressCount <= PROGRESS_LIMITS.burst + intervals);
      onProgress?.(message);
    } else if (message.type === "file") {
      const { name, size } = message;
      spend("count", 1);
      spend("bytes", size);
      const bytes = await inbox.bytes(size);
      if (isSafeName(name)) files.set(name, { name, bytes });
      else misnamed.push(name.slice(0, 80));
    } else if (message.type === "removed") {
      spend("removals", 1);
      if (isStorableName(message.name)) removed.push(message.name);
    } else if (message.type === "archive") {
      spend("archiveBytes", message.size);
      checkLimit(pieces.push(await inbox.bytes(message.size)) <= MAX_ARCHIVE_PIECES);
    } else {
      const archive = message.type === "result" && message.hasArchive ? Buffer.concat(pieces) : undefined;
      return { message, files: [...files.values()], misnamed, removed, archive };
    }
  }
}
