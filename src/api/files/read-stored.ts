import { RuntimeError } from "../../errors.ts";
import type { Files } from "../../store/files.ts";

/** Undefined if the file has been deleted or has expired. */
export async function readStoredFile(files: Files, id: string | null): Promise<Uint8Array | undefined> {
  const file = id === null ? undefined : await files.find(id);
  try {
    return file && (await files.contentOf(file));
  } catch (error) {
    if (error instanceof RuntimeError && error.code === "not_found") return undefined;
    throw error;
  }
}
