import { hash } from "node:crypto";
import { decodeInlineFile } from "../../files/attachments.ts";
import { type CompactedHistory, sealHistory } from "../../run/compacted-history.ts";
import type { KeyScope } from "../../run/scope.ts";
import { type LatestCompaction, listLeadingInstructions, listSettings } from "../compaction.ts";
import type { StoredItem } from "../input.ts";

type FileReference = NonNullable<CompactedHistory["files"]>[number];

export interface CarriedParts {
  readonly items: readonly StoredItem[];
  readonly latest: LatestCompaction | undefined;
  readonly containerId: string;
  /** A stored response's inline files become stored files, so that its compaction is small. */
  readonly isStored: boolean;
}

/** What a request's next compaction carries on, beside its turns. */
export class CarriedState {
  readonly #scope: KeyScope;
  readonly #parts: CarriedParts;

  constructor(scope: KeyScope, parts: CarriedParts) {
    this.#scope = scope;
    this.#parts = parts;
  }

  /** The fields of a `compaction` item. `files` shows the store which files the item needs. */
  toItemFields(turns: CompactedHistory["turns"]): { encrypted_content: string; files?: { file_id: string }[] } {
    const { items, latest, containerId, isStored } = this.#parts;
    const files = this.#listFiles().map((file) => (isStored ? { file_id: this.#findFileId(file) } : file));
    const instructions = latest === undefined ? listLeadingInstructions(items) : latest.history.instructions;
    const settings = listSettings(items.slice(latest?.end), latest);
    const encrypted_content = sealHistory(this.#scope.seal, { turns, instructions, settings, containerId, files });
    const named = files.flatMap(({ file_id }) => (file_id ? { file_id } : []));
    return named.length === 0 ? { encrypted_content } : { encrypted_content, files: named };
  }

  /** Must have resolved before a client gets the item. */
  async storeInlineFiles(): Promise<void> {
    const { files, services } = this.#scope;
    for (const file of this.#parts.isStored ? this.#listFiles() : []) {
      const id = this.#findFileId(file);
      if (file.file_id || (await files.find(id)) !== undefined) continue;
      const { name, read } = decodeInlineFile(file, "input");
      const facts = { id, name, purpose: "user_data", container_id: null };
      await files.add(facts, (await read()) as Uint8Array, services.retentionMs);
    }
  }

  #listFiles(): FileReference[] {
    const { items, latest } = this.#parts;
    const parts = items
      .slice(latest?.end)
      .flatMap((item) => (item.type === "message" && typeof item.content !== "string" ? item.content : []));
    const files = parts.filter((part) => part.type === "input_file");
    return [...(latest?.history.files ?? []), ...files.filter((file) => file.file_id || file.file_data)];
  }

  /** An inline file has the same id in each compaction of its container. */
  #findFileId({ file_id, filename, file_data }: FileReference): string {
    if (file_id) return file_id;
    const identity = JSON.stringify([this.#scope.key, this.#parts.containerId, filename, file_data]);
    return `file_${hash("sha256", identity).slice(0, 32)}`;
  }
}
