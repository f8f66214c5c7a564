import { statSync } from "node:fs";
import { orUndefined } from "../or-undefined.ts";
import { parseRange } from "./web/addresses.ts";
import { parseHost } from "./web/domains.ts";

export interface BrowserSettings {
  /** Without one, `open` and `find` still work. */
  readonly search: "folder" | "searxng" | "brave" | "exa" | "tavily" | null;
  readonly folder: string | null;
  /** An SQLite file, which processes and folders may share. */
  readonly indexPath: string;
  /** The search service's root URL. The operator sets it, so it may be a private address. */
  readonly searchUrl: string | null;
  readonly searchKey: string | null;
  /** If false, only the folder can be opened, and nothing uses the network. */
  readonly web: boolean;
  /** Empty allows all. */
  readonly allowDomains: readonly string[];
  readonly denyDomains: readonly string[];
  /** Addresses or CIDR ranges that may be fetched although they are not public. */
  readonly allowAddresses: readonly string[];
  readonly timeoutSeconds: number;
  readonly pageMb: number;
  readonly redirects: number;
}

function refuse(setting: keyof BrowserSettings, problem: string, remedy: string): never {
  throw new Error(`browser.${setting} ${problem}. ${remedy}.`);
}

/** Errors never quote the key, or the URL, which may hold a password. */
function checkSearch({ search, folder, searchUrl, searchKey, web }: BrowserSettings): void {
  if (search === "folder" && folder === null)
    refuse("folder", "is not set, and browser.search is folder", "Set it to the folder of documents to search");
  if (search === null || search === "folder") return;
  if (!web) refuse("web", `is false, and ${search} needs the network`, "Set it to true, or browser.search to folder");
  if (searchUrl !== null && !(/^https?:\/\//i.test(searchUrl) && URL.canParse(searchUrl)))
    refuse("searchUrl", "is not an http or https URL", "Give the service's root, such as http://localhost:8888");
  if (search === "searxng") {
    if (searchUrl === null) refuse("searchUrl", "is not set", "Give SearXNG's root, such as http://localhost:8888");
  } else if (!searchKey?.trim()) refuse("searchKey", "is not set", `Set it to your API key for ${search}`);
  else if (/[^!-~]/.test(searchKey.trim()))
    refuse("searchKey", "has a space or a character outside ASCII", `Copy the key from ${search} again`);
}

export function checkSettings(settings: BrowserSettings): void {
  const { folder, web } = settings;
  checkSearch(settings);
  if (folder !== null && !orUndefined(() => statSync(folder).isDirectory()))
    refuse("folder", `is "${folder}", where there is no folder`, "Set it to a folder of documents that can be read");
  if (!web && folder === null)
    refuse("web", "is false, and there is no folder, so nothing can be opened", "Set browser.folder, or allow the web");
  for (const list of ["allowDomains", "denyDomains"] as const)
    for (const entry of settings[list])
      if (parseHost(entry) === undefined || /[/@]|:\d+$/.test(entry))
        refuse(
          list,
          `has "${entry}", which is not a domain`,
          "Write each as example.com, with no scheme, port or path",
        );
  for (const entry of settings.allowAddresses)
    if (parseRange(entry) === undefined)
      refuse("allowAddresses", `has "${entry}", which is not an address`, "Write each as 10.1.2.3 or 10.1.0.0/16");
}
