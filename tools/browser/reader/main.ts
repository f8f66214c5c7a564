/** The reader process. All work that is slow, or that a document could make slow, happens here. */
import { Worker } from "node:worker_threads";
import { describeError } from "../failures.ts";
import { type FileStamp, type FolderInfo, readDocument } from "../folder/files.ts";
import type { FolderIndex } from "../folder/folder-index.ts";
import { convert } from "./convert.ts";

let opened: FolderIndex | undefined;

/** A reader serves one tool, and so one index. */
async function openIndex(place: FolderInfo): Promise<FolderIndex> {
  if (opened?.file.closeIfDeleted()) opened = undefined;
  opened ??= await (await import("../folder/folder-index.ts")).FolderIndex.open(place);
  return opened;
}

const JOBS = {
  convert,
  read: ({ place, url }: { place: FolderInfo; url: string }) => readDocument(place, new URL(url)),
  scan: async ({ place, retry }: { place: FolderInfo; retry: boolean }) => (await openIndex(place)).scan(retry),
  async index({ place, file }: { place: FolderInfo; file: FileStamp }) {
    const document = await readDocument(place, new URL(file.url));
    return (await openIndex(place)).put(file, document);
  },
  reject: async ({ place, file, problem }: { place: FolderInfo; file: FileStamp; problem: string }) =>
    (await openIndex(place)).reject(file, problem),
  search: async ({ place, query }: { place: FolderInfo; query: string }) => (await openIndex(place)).search(query),
  summary: async ({ place }: { place: FolderInfo }) => (await openIndex(place)).summary(),
};

export type Jobs = typeof JOBS;
export interface ReaderJob {
  readonly name: keyof Jobs;
  readonly input: unknown;
}
export type ReaderReply = ({ readonly value: unknown } | { readonly failure: string }) & {
  readonly memoryBytes?: number;
};

async function answer({ name, input }: ReaderJob): Promise<ReaderReply> {
  try {
    return { value: await JOBS[name](input as never) };
  } catch (error) {
    return { failure: describeError(error) };
  }
}

const workerData = { limitBytes: Number(process.argv[2]), parent: process.ppid };
new Worker(new URL("./watchdog.js", import.meta.url), { workerData, execArgv: [] }).unref();
process.on("message", async (job: ReaderJob) =>
  process.send?.({ ...(await answer(job)), memoryBytes: process.memoryUsage.rss() }),
);
process.on("disconnect", () => process.exit());
