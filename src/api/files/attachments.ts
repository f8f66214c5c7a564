/** Files attached to a request. They go to python's `/mnt/data`, and the prompt only names them. */
import { hash } from "node:crypto";
import { z } from "zod";
import type { InputFile } from "../../../tools/tool.ts";
import type { Files } from "../../store/files.ts";
import { invalid, unsupported } from "../run/decode/fields.ts";
import { joinParts, type TextPart } from "../run/decode/history.ts";
import { notFound } from "../run/wire-errors.ts";
import { readStoredFile } from "./read-stored.ts";

const DATA_URL: RegExp = /^data:[^,]*;base64,/;
const MAX_NAME_BYTES: number = 255;

export const FILE_REFERENCE = z.object({
  file_id: z.string().nullish(),
  filename: z.string().nullish(),
  file_data: z.string().nullish(),
  file_url: unsupported("upload the file, or send it as file_data"),
});

/** A message's references to files are stored in one write, which other keys wait for. */
const MAX_FILE_IDS: number = 2000;

export const FEW_FILE_IDS = z.refine<readonly object[]>(
  (parts) => parts.filter((part) => "file_id" in part).length <= MAX_FILE_IDS,
  `it names more than ${MAX_FILE_IDS} files, which is the limit; spread them over several messages`,
);

type FileReference = z.output<typeof FILE_REFERENCE>;

export type MessagePart = string | { readonly file: FileReference; readonly param: string };

export interface Attachment extends InputFile {
  readonly sizeBytes: number;
  /** Undefined for a file that was sent inline. */
  readonly fileId?: string;
}

export const describeAttachment = (name: string, sizeBytes: number): string =>
  `[Attached: ${JSON.stringify(`/mnt/data/${name}`)}, ${sizeBytes} bytes]`;

/** Strips any directory. The name goes into a prompt and an HTTP header, so control characters are rejected. */
export function parseFileName(given: string | null | undefined, param: string): string {
  const name = given?.replace(/^.*[/\\]/s, "") ?? "";
  if (/^\.{0,2}$|[\p{Cc}\p{Cs}]/u.test(name) || Buffer.byteLength(name) > MAX_NAME_BYTES)
    throw invalid(param, `expected a file's name, of at most ${MAX_NAME_BYTES} bytes and with no control characters`);
  return name;
}

export class Attachments {
  readonly #store: Files;
  readonly #limitMb: number;
  /** By name. A later file replaces an earlier one. */
  readonly #files: Map<string, Attachment> = new Map();
  #firstParam: string | undefined;
  #bytes: number = 0;

  constructor(store: Files, limitMb: number) {
    this.#store = store;
    this.#limitMb = limitMb;
  }

  /** Returns the note for the prompt. `isEarlier` means that a previous request attached it, so it may have expired. */
  async add(reference: FileReference, param: string, isEarlier: boolean = false): Promise<string> {
    const file = reference.file_id ? await this.#findStored(reference.file_id) : decodeInlineFile(reference, param);
    if (file === undefined && isEarlier) return "[A file was attached here, and is no longer available.]";
    if (file === undefined)
      throw notFound(`There is no file ${JSON.stringify(reference.file_id)}.`, `${param}.file_id`);
    this.#bytes += file.sizeBytes - (this.#files.get(file.name)?.sizeBytes ?? 0);
    if (this.#bytes > this.#limitMb * 2 ** 20)
      throw invalid(param, `the files together are larger than ${this.#limitMb} MB, which is api.attachmentsMb`);
    this.#files.set(file.name, file);
    if (!isEarlier) this.#firstParam ??= param;
    return describeAttachment(file.name, file.sizeBytes);
  }

  /** Adds a message's files, and returns its text with a note in place of each. */
  async textOf(parts: readonly MessagePart[], isEarlier: boolean = false): Promise<string> {
    const texts: TextPart[] = [];
    for (const part of parts) {
      if (typeof part === "string") texts.push({ text: part });
      else texts.push({ text: await this.add(part.file, part.param, isEarlier), isApart: true });
    }
    return joinParts(texts);
  }

  /** Only python can read files, so without it an attachment is an error instead of being dropped. */
  filesFor(offersPython: boolean): InputFile[] {
    if (!offersPython && this.#firstParam !== undefined)
      throw invalid(this.#firstParam, "only python can read a file; ask for that tool, or send the file's text");
    return [...this.#files.values()];
  }

  async #findStored(id: string): Promise<Attachment | undefined> {
    const file = await this.#store.find(id);
    if (file === undefined) return undefined;
    const read = (): Promise<Uint8Array | undefined> => readStoredFile(this.#store, id);
    return { name: file.name, sizeBytes: file.size_bytes, identity: id, fileId: id, read };
  }
}

export function decodeInlineFile({ filename, file_data: data }: FileReference, param: string): Attachment {
  if (typeof data !== "string") throw invalid(param, "expected file_id, or file_data and filename");
  const name = parseFileName(filename, `${param}.filename`);
  const base64 = data.replace(DATA_URL, "").replace(/\s+/g, "");
  // Decoding skips what is not base64, which would turn plain text into a damaged file.
  if (/[^\w+/-]/.test(base64.replace(/={1,2}$/, "")) || /\s/.test(data.replace(/\r?\n/g, "")))
    throw invalid(`${param}.file_data`, "expected base64, or a data URL with base64");
  let identity: string | undefined;
  return {
    name,
    sizeBytes: Buffer.byteLength(base64, "base64"),
    // Hashed lazily, since only a run that calls python needs it.
    get identity(): string {
      identity ??= hash("sha256", base64);
      return identity;
    },
    read: async () => Buffer.from(base64, "base64"),
  };
}
