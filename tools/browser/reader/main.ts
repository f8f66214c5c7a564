/** The reader process. All work that is slow, or that a document could make slow, happens here. */
import { Worker } from "node:worker_threads";
import { causeOf } from "../failures.ts";
import { type Place, readDocument, type Stamped } from "../folder/files.ts";
import type { FolderIndex } from "../folder/folder-index.ts";
import { convert } from "./convert.ts";

let opened: FolderIndex | undefined;

/** A reader serves one tool, and so one index. */
async function indexOf(place: Place): Promise<FolderIndex> {
  if (opened?.file.closeIfDeleted()) opened = undefined;
  opened ??= await (await import("../folder/folder-index.ts")).FolderIndex.open(place);
  return opened;
}

const JOBS = {
  convert,
  read: ({ place, url }: { place: Place; url: string }) => readDocument(place, new URL(url)),
  scan: async ({ place, retry }: { place: Place; retry: boolean }) => (await indexOf(place)).scan(retry),
  async index({ place, file }: { place: Place; file: Stamped }) {
    const document = await readDocument(place, new URL(file.url));
    return (await indexOf(place)).put(file, document);
  },
  reject: async ({ place, file, problem }: { place: Place; file: Stamped; problem: string }) =>
    (await indexOf(place)).reject(file, problem),
  search: async ({ place, query }: { place: Place; query: string }) => (await indexOf(place)).search(query),
  summary: async ({ place }: { place: Place }) => (await indexOf(place)).summary(),
};

export type Jobs = typeof JOBS;
export interface Job {
  readonly name: keyof Jobs;
  readonly input: unknown;
}
export type Reply = ({ readonly value: unknown } | { readonly failure: string }) & { readonly memoryBytes?: number };

async function answer({ name, input }: Job): Promise<Reply> {
  try {
    return { value: await JOBS[name](input as never) };
  } catch (error) {
    return { failure: causeOf(error) };
  }
}

const workerData = { limitBytes: Number(process.argv[2]), parent: process.ppid };
new Worker(new URL("./watchdog.js", import.meta.url), { workerData, execArgv: [] }).unref();
process.on("message", async (job: Job) =>
  process.send?.({ ...(await answer(job)), memoryBytes: process.memoryUsage.rss() }),
);
process.on("disconnect", () => process.exit());
