import { hash } from "node:crypto";
import { closeSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { describeError } from "../failures.ts";
import { MAX_LINES } from "../pages/layout.ts";
import type { Document } from "../pages/page.ts";
import { type Hit, MAX_HITS } from "../pages/results.ts";
import { type FileStamp, type FolderInfo, walk } from "./files.ts";
import { buildFtsQuery, separateChars, splitPassages } from "./terms.ts";
import { parseFolderUrl } from "./urls.ts";

const LOCK_WAIT_MS: number = 10_000;

async function openIndexFile(path: string): Promise<IndexFile> {
  // It holds the documents' text, so it is for its owner alone.
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  closeSync(openSync(path, "a", 0o600));
  const database = new DatabaseSync(path, { timeout: LOCK_WAIT_MS });
  const deadlineMs = Date.now() + LOCK_WAIT_MS;
  for (;;) {
    try {
      database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
      return new IndexFile(database, path);
    } catch (error) {
      // This is the one lock that SQLite does not wait for.
      if (describeError(error).includes("locked") && Date.now() < deadlineMs) await setTimeout(10);
      else {
        database.close();
        throw error;
      }
    }
  }
}

/** The SQLite file. Other processes write to it too, and its owner may delete it at any time. */
class IndexFile {
  readonly database: DatabaseSyncInstance;
  readonly #path: string;
  readonly #inode: number;

  constructor(database: DatabaseSyncInstance, path: string) {
    this.database = database;
    this.#path = path;
    this.#inode = statSync(path).ino;
  }

  /** A reader that kept a deleted file open would disagree with those that have made a new one. */
  closeIfDeleted(): boolean {
    if (statSync(this.#path, { throwIfNoEntry: false })?.ino === this.#inode) return false;
    this.database.close();
    return true;
  }

  all<Row>(sql: string, parameters: Readonly<Record<string, string | number>> = {}): Row[] {
    return this.database.prepare(sql).all(parameters) as Row[];
  }

  write(work: () => unknown): void {
    this.database.exec("BEGIN IMMEDIATE");
    try {
      work();
      this.database.exec("COMMIT");
    } finally {
      if (this.database.isTransaction) this.database.exec("ROLLBACK");
    }
  }
}

export interface Summary {
  readonly documents: number;
  readonly problems: readonly { readonly url: string; readonly problem: string }[];
}

/** Raise it when documents are converted or split differently, and every folder is indexed anew. */
const VERSION: number = 1;
/** A passage's rowid is its file's id and then its first line, so that a file's passages are one range. */
const LINE_BITS: number = 20;
const KEPT_DAYS: number = 30;
/** A passage that starts before this line is in the view from the top. */
const FIRST_VIEW_LINES: number = 24;

/** Each folder has tables of its own, so that none finds another's documents or is ranked by their words. */
export class FolderIndex {
  readonly file: IndexFile;
  readonly #root: string;
  readonly #id: string;
  readonly #files: string;
  readonly #passages: string;

  static async open(place: FolderInfo): Promise<FolderIndex> {
    try {
      return new FolderIndex(await openIndexFile(place.indexPath), place.root);
    } catch (error) {
      const remedy = "See that the data folder can be written to, and delete the index if it is damaged";
      throw new Error(`The index cannot be opened: ${describeError(error).replace(/\.$/, "")}. ${remedy}.`);
    }
  }

  private constructor(file: IndexFile, root: string) {
    this.file = file;
    this.#root = root;
    this.#id = hash("sha256", `${VERSION} ${root}`).slice(0, 16);
    this.#files = `files_${this.#id}`;
    this.#passages = `passages_${this.#id}`;
    this.#claim();
  }

  /** Forgets the files that have gone, and returns those that have to be read. */
  scan(retry: boolean): FileStamp[] {
    this.#claim();
    const rows = this.file.all<FileStamp & { problem: string | null }>(
      `SELECT url, stamp, problem FROM ${this.#files}`,
    );
    const unseen = new Map(rows.map((row) => [row.url, row]));
    const changed: FileStamp[] = [];
    const failed: FileStamp[] = [];
    for (const file of walk(this.#root)) {
      const known = unseen.get(file.url);
      unseen.delete(file.url);
      if (known?.stamp !== file.stamp) changed.push(file);
      else if (known.problem !== null && (retry || file.stamp === "")) failed.push(file);
    }
    for (const url of unseen.keys()) this.file.write(() => this.#remove(url));
    return [...changed, ...failed];
  }

  put(file: FileStamp, document: Document): void {
    const name = separateChars([document.title, ...parseFolderUrl(new URL(file.url))].join(" "));
    const passages = splitPassages(document);
    const problem = document.lines.length > MAX_LINES ? `Only its first ${MAX_LINES} lines are read. Split it.` : null;
    this.file.write(() => {
      const id = this.#replace(file, document.title, problem);
      const insert = this.file.database.prepare(
        `INSERT INTO ${this.#passages} (rowid, name, text) VALUES ((? << ${LINE_BITS}) | ?, ?, ?)`,
      );
      for (const { line, text } of passages) insert.run(id, line, name, text);
    });
  }

  reject(file: FileStamp, problem: string): void {
    this.file.write(() => this.#replace(file, "", problem));
  }

  /** A document ranks by its best passage. */
  search(query: string): Hit[] {
    const match = buildFtsQuery(query);
    if (match === undefined) return [];
    const passages = this.#passages;
    const hits = this.file.all<Hit & { line: number }>(
      `WITH scored AS MATERIALIZED (SELECT rowid AS id, bm25(${passages}) AS score FROM ${passages}(:match)),
        best AS MATERIALIZED (SELECT id, min(score) AS score FROM scored GROUP BY id >> ${LINE_BITS} ORDER BY 2 LIMIT ${MAX_HITS})
      SELECT url, title, best.id % ${2 ** LINE_BITS} AS line,
        (SELECT snippet(${passages}, 1, '', '', '...', 48) FROM ${passages}(:match) WHERE rowid = best.id) AS snippet
      FROM best JOIN ${this.#files} AS file ON file.id = best.id >> ${LINE_BITS} ORDER BY score, url`,
      { match },
    );
    return hits.map((hit) => ({ ...hit, line: hit.line < FIRST_VIEW_LINES ? undefined : hit.line }));
  }

  summary(): Summary {
    const [count] = this.file.all<{ documents: number }>(
      `SELECT count(*) AS documents FROM ${this.#files} WHERE title != ''`,
    );
    const problems = `SELECT url, problem FROM ${this.#files} WHERE problem IS NOT NULL ORDER BY url`;
    return { documents: count?.documents ?? 0, problems: this.file.all(problems) };
  }

  /** Marks this folder as in use, and drops the copies of folders that nobody has searched for long. */
  #claim(): void {
    this.file.write(() => {
      this.file.database.exec(`
        CREATE TABLE IF NOT EXISTS folders (id TEXT PRIMARY KEY, used TEXT NOT NULL);
        CREATE TABLE IF NOT EXISTS ${this.#files} (
          id INTEGER PRIMARY KEY, url TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, title TEXT NOT NULL, problem TEXT);
        CREATE VIRTUAL TABLE IF NOT EXISTS ${this.#passages}
          USING fts5(name, text, tokenize = 'porter unicode61 remove_diacritics 2');
        REPLACE INTO folders VALUES ('${this.#id}', date())`);
      const unused = `DELETE FROM folders WHERE used < date('now', '-${KEPT_DAYS} days') RETURNING id`;
      for (const { id } of this.file.all<{ id: string }>(unused))
        this.file.database.exec(`DROP TABLE IF EXISTS files_${id}; DROP TABLE IF EXISTS passages_${id}`);
    });
  }

  #replace({ url, stamp }: FileStamp, title: string, problem: string | null): number | bigint {
    this.#remove(url);
    const insert = `INSERT INTO ${this.#files} (url, stamp, title, problem) VALUES (?, ?, ?, ?)`;
    return this.file.database.prepare(insert).run(url, stamp, title, problem).lastInsertRowid;
  }

  #remove(url: string): void {
    const range = `rowid >= (:id << ${LINE_BITS}) AND rowid < ((:id + 1) << ${LINE_BITS})`;
    const remove = `DELETE FROM ${this.#files} WHERE url = :url RETURNING id`;
    for (const { id } of this.file.all<{ id: number }>(remove, { url }))
      this.file.all(`DELETE FROM ${this.#passages} WHERE ${range}`, { id });
  }
}
