/** A document's URL names its path below the folder, and nothing of where the folder is. */

export const FOLDER_ROOT: string = "folder://documents/";

export const isInFolder = (url: URL): boolean => url.protocol === "folder:" && url.host === "documents";

export const toFolderUrl = (names: readonly string[]): string => FOLDER_ROOT + names.map(encodeURIComponent).join("/");

export const isHidden = (name: string): boolean => name.startsWith(".");

/** A `%` that starts no escape is part of the name. */
export const parseFolderUrl = (url: URL): string[] =>
  url.pathname
    .split("/")
    .filter(Boolean)
    .map((name) =>
      name.replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString()),
    );
