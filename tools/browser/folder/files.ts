/** The only module that touches the folder's files. It runs in a reader process, and so may block. */
import { closeSync, constants, fstatSync, lstatSync, openSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { extname, isAbsolute, join, relative, sep } from "node:path";
import { orUndefined } from "../../or-undefined.ts";
import { BYTES_PER_MB, pageTooLarge } from "../failures.ts";
import type { Document } from "../pages/page.ts";
import { linkText, oneLine } from "../pages/text.ts";
import { convert, toDocument } from "../reader/convert.ts";
import { isHidden, parseFolderUrl, toFolderUrl } from "./urls.ts";

export interface FolderInfo {
  readonly root: string;
  readonly indexPath: string;
  readonly pageMb: number;
}

export interface FileStamp {
  readonly url: string;
  /** Changes whenever the file may have changed. */
  readonly stamp: string;
}

const TYPES: Readonly<Record<string, string>> = {
  ".htm": "text/html",
  ".html": "text/html",
  ".xhtml": "text/html",
  ".markdown": "text/markdown",
  ".md": "text/markdown",
  ".pdf": "application/pdf",
};

/** Resolves a file's real path. Throws if it is outside the folder, or if a segment is hidden or `..`. */
function confine(root: string, names: readonly string[]): string {
  if (names.some((name) => isHidden(name) || name.includes("/") || name.includes(sep) || name.includes("\0")))
    throw new Error("There is no such file.");
  const realRoot = realpathSync.native(root);
  let path = realRoot;
  // One segment at a time, so that nothing beyond a link out of the folder is even probed.
  for (const name of names) {
    path = realpathSync.native(join(path, name));
    const below = relative(realRoot, path);
    if (isAbsolute(below) || below.split(sep).some(isHidden))
      throw new Error("It is a link to something hidden or outside the folder. Copy the file in.");
  }
  return path;
}

function listFolder(names: readonly string[], path: string): Document {
  const entries = readdirSync(path, { withFileTypes: true }).filter(({ name }) => !isHidden(name));
  const text = entries
    .map((entry, id) => `  * 【${id}†${linkText(oneLine(entry.name))}${entry.isDirectory() ? "/" : ""}】`)
    .join("\n");
  return toDocument(toFolderUrl(names), {
    title: "",
    text,
    links: entries.map(({ name }) => toFolderUrl([...names, name])),
  });
}

/** A page's heading shows its URL decoded, so a `#` or a `?` that the model copies from it may be part of a name. */
function resolveNames(root: string, url: URL): string[] {
  const whole = parseFolderUrl(new URL(url.href.replace(/[#?]/g, encodeURIComponent)));
  return /[#?]/.test(url.href) && leadsInside(root, whole) ? whole : parseFolderUrl(url);
}

export async function readDocument({ root, pageMb }: FolderInfo, url: URL): Promise<Document> {
  const names = resolveNames(root, url);
  const path = confine(root, names);
  if (lstatSync(path).isDirectory()) return listFolder(names, path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const file = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(file);
    if (!stats.isFile()) throw new Error("It is not an ordinary file.");
    if (stats.ino !== lstatSync(confine(root, names)).ino) throw new Error("It was replaced while it was opened.");
    if (stats.size > pageMb * BYTES_PER_MB) throw pageTooLarge(pageMb);
    const contentType = TYPES[extname(path).toLowerCase()];
    return await convert({ url: toFolderUrl(names), contentType, bytes: readFileSync(file) });
  } finally {
    closeSync(file);
  }
}

const leadsInside = (root: string, names: readonly string[]): boolean =>
  orUndefined(() => confine(root, names)) !== undefined;

/** Yields every file, and also entries that cannot be listed or followed, so that their errors get recorded. */
export function* walk(root: string, names: readonly string[] = []): Generator<FileStamp> {
  for (const name of readdirSync(join(root, ...names))) {
    if (isHidden(name)) continue;
    const path = [...names, name];
    try {
      const stats = lstatSync(join(root, ...path), { bigint: true });
      if (stats.isDirectory()) yield* walk(root, path);
      // A link that stays inside the folder is skipped, since its target is found under its own name.
      else if (!(stats.isSymbolicLink() && leadsInside(root, path)))
        yield { url: toFolderUrl(path), stamp: [stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join() };
    } catch {
      yield { url: toFolderUrl(path), stamp: "" };
    }
  }
}
