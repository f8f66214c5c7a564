/** The rows that say what a container's paths hold. */
import { randomUUID } from "node:crypto";
import type { ContainerFile } from "../../store/containers.ts";

/** The path under which a container lists its archive. No file can have it. */
export const ARCHIVE_PATH: string = "";

/** For a file that only its container needs. It covers the time until the container lists it. */
export const UNLISTED_FILE_MS: number = 600_000;

/** Its version is new, so a running sandbox is sent the file at its next call. */
export const toUserPath = (name: string, file_id: string | null): ContainerFile => ({
  name,
  file_id,
  version: randomUUID(),
  source: "user",
  is_removed: 0,
  input_identity: null,
});
