import { resolve } from "node:path";
import { describeError, TooSlow, withDeadline } from "../failures.ts";
import type { Document } from "../pages/page.ts";
import type { Results } from "../pages/results.ts";
import { readableUrl } from "../pages/text.ts";
import type { ReaderPool } from "../reader/reader.ts";
import type { BrowserSettings } from "../settings.ts";
import type { FolderInfo } from "./files.ts";
import { FOLDER_ROOT } from "./urls.ts";

const PROBLEMS_NAMED: number = 10;
/** Saved web pages come with many images, which would crowd the fixable files out of the list of problems. */
const PICTURE: RegExp = /\.(?:avif|bmp|gif|heic|ico|jpe?g|png|tiff?|webp)$/i;
const STILL_INDEXING: string = "The documents are still being indexed, so some may be missing or out of date.";

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The main process's handle on the folder. It only hands out jobs: reader processes touch the files and the index. */
export class Folder {
  readonly #folder: FolderInfo;
  readonly #readers: ReaderPool;
  readonly #closed: AbortSignal;
  readonly #maxWaitSeconds: number;
  #running: Promise<unknown> = Promise.resolve();
  #waiting: Promise<void> | undefined;
  /** A file that failed may be read now, under other limits or less load. */
  #shouldRetry: boolean = true;

  constructor(root: string, settings: BrowserSettings, readers: ReaderPool, closed: AbortSignal) {
    this.#folder = { root: resolve(root), indexPath: resolve(settings.indexPath), pageMb: settings.pageMb };
    this.#readers = readers;
    this.#closed = closed;
    this.#maxWaitSeconds = settings.timeoutSeconds / 2;
  }

  load(url: URL, signal: AbortSignal): Promise<Document> {
    return this.#readers.run("read", { place: this.#folder, url: url.href }, signal);
  }

  async search(query: string, signal: AbortSignal): Promise<Results> {
    let note: string | undefined;
    try {
      await withDeadline(this.#maxWaitSeconds, signal, () => this.#refresh());
    } catch (error) {
      if (!(error instanceof TooSlow)) throw error;
      note = STILL_INDEXING;
    }
    return { hits: await this.#readers.run("search", { place: this.#folder, query }, signal), note };
  }

  async check(): Promise<string> {
    const { root, indexPath } = this.#folder;
    this.#shouldRetry = true;
    await this.#refresh().catch((error: unknown) => {
      throw new Error(`browser.folder (${root}) could not be indexed in ${indexPath}. ${describeError(error)}`);
    });
    const { documents, problems: all } = await this.#readers.run("summary", { place: this.#folder }, this.#closed);
    const problems = all.filter(({ url }) => !PICTURE.test(url));
    const skipped = all.length > problems.length ? `; skips ${counted(all.length - problems.length, "picture")}` : "";
    const named = problems
      .slice(0, PROBLEMS_NAMED)
      .map(({ url, problem }) => `\n  ${readableUrl(url.slice(FOLDER_ROOT.length))}: ${problem}`);
    if (problems.length > named.length) named.push(`\n  and ${problems.length - named.length} more`);
    const unread = problems.length > 0 ? `; cannot read ${counted(problems.length, "file")}:${named.join("")}` : "";
    if (documents > 0) return `searches ${counted(documents, "document")}${skipped}${unread}`;
    throw new Error(
      `browser.folder (${root}) has no documents. Put HTML, Markdown, text or PDF files in it${unread || "."}`,
    );
  }

  /** Resolves after an indexing pass that began after this call. Callers share it, and cannot cancel it. */
  #refresh(): Promise<void> {
    if (this.#waiting === undefined) {
      this.#waiting = this.#running.then(() => {
        this.#waiting = undefined;
        return this.#update();
      });
      this.#running = this.#waiting.catch(() => {});
    }
    return this.#waiting;
  }

  /** One file at a time, which leaves the other readers to the pages that runs are waiting for. */
  async #update(): Promise<void> {
    const place = this.#folder;
    const retry = this.#shouldRetry;
    this.#shouldRetry = false;
    const stale = await this.#readers.run("scan", { place, retry }, this.#closed).catch((error: unknown) => {
      throw new Error(`The folder could not be scanned. ${describeError(error)}`);
    });
    for (const file of stale) {
      try {
        await this.#readers.run("index", { place, file }, this.#closed);
      } catch (error) {
        await this.#readers.run("reject", { place, file, problem: describeError(error) }, this.#closed);
      }
    }
  }
}
