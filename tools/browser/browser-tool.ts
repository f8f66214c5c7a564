import { setMaxListeners } from "node:events";
import type { SessionOptions, Tool, ToolSession } from "../tool.ts";
import { runAbortable } from "../until.ts";
import { describeError } from "./failures.ts";
import { Folder } from "./folder/folder.ts";
import { FOLDER_ROOT, isInFolder } from "./folder/urls.ts";
import type { CountTokens, Document } from "./pages/page.ts";
import type { Results } from "./pages/results.ts";
import { ReaderPool } from "./reader/reader.ts";
import { BrowserSession, type PageSource } from "./session.ts";
import { type BrowserSettings, checkSettings } from "./settings.ts";
import { Domains } from "./web/domains.ts";
import { fetchPage } from "./web/download.ts";
import { searchService } from "./web/search.ts";

/** The model is asked for full URLs, but also writes `example.com/page`. */
function parseUrl(written: string): URL {
  const text = written.trim().replace(/^view-source:/, "");
  const url = URL.parse(/^[^\s/:.]+(\.[^\s/:.]+)+(:\d+)?([/?#]|$)/.test(text) ? `https://${text}` : text);
  if (url === null) throw new Error("It is not a full URL. To look for something, use `search`.");
  return url;
}

export class BrowserTool implements Tool {
  readonly canBeCited: boolean = true;
  readonly needsFolder: boolean;
  readonly #settings: BrowserSettings;
  readonly #countTokens: CountTokens;
  readonly #readers: ReaderPool;
  readonly #folder: Folder | undefined;
  readonly #closed: AbortController = new AbortController();

  constructor(settings: BrowserSettings, countTokens: (text: string) => Promise<number>) {
    checkSettings(settings);
    setMaxListeners(0, this.#closed.signal);
    this.needsFolder = settings.search === "folder" || !settings.web;
    this.#settings = settings;
    this.#countTokens = countTokens;
    this.#readers = new ReaderPool(settings.timeoutSeconds);
    if (settings.folder !== null)
      this.#folder = new Folder(settings.folder, settings, this.#readers, this.#closed.signal);
  }

  async check(): Promise<string> {
    const { signal } = this.#closed;
    const sample = { url: FOLDER_ROOT, contentType: "text/html", bytes: Buffer.from("<p>A page") };
    await this.#readers.run("convert", sample, signal);
    const opens = [this.#settings.web && "web pages", this.#folder && "the folder's documents"].filter(Boolean);
    return `opens ${opens.join(" and ")}; ${await this.#checkSearch(signal)}`;
  }

  open(options: SessionOptions = {}): ToolSession {
    const domains = new Domains(this.#settings, options);
    const closed = this.#closed.signal;
    const folder = options.hidesFolder ? undefined : this.#folder;
    const library: PageSource = {
      search: (query, signal) => runAbortable([signal, closed], (stop) => this.#search(query, domains, folder, stop)),
      load: (url, signal) =>
        runAbortable([signal, closed], async (stop) => this.#load(parseUrl(url), domains, folder, stop)),
    };
    return new BrowserSession(library, this.#countTokens, options);
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error("The browser is closed."));
    await this.#readers.close();
  }

  async #checkSearch(signal: AbortSignal): Promise<string> {
    const { search } = this.#settings;
    if (search === null) return "has no search, which browser.search sets up";
    if (search === "folder") return (this.#folder as Folder).check();
    try {
      await this.#search("wikipedia", new Domains(this.#settings, {}), this.#folder, signal);
      return `searches with ${search}`;
    } catch (error) {
      throw new Error(`A search with ${search} failed. ${describeError(error)}`);
    }
  }

  async #search(query: string, domains: Domains, folder: Folder | undefined, signal: AbortSignal): Promise<Results> {
    const { search } = this.#settings;
    if (search === "folder" && folder !== undefined) return folder.search(query, signal);
    if (search !== null && search !== "folder")
      return { hits: await searchService(search, query, domains, this.#settings, signal) };
    const hint = folder ? `, and ${FOLDER_ROOT} lists the documents` : "";
    throw new Error(`Search is not set up (browser.search). \`open\` still takes a URL${hint}.`);
  }

  async #load(url: URL, domains: Domains, folder: Folder | undefined, signal: AbortSignal): Promise<Document> {
    if (this.#folder && isInFolder(url)) {
      if (folder === undefined) throw new Error("This API key may not read the documents (browser.keys).");
      return folder.load(url, signal);
    }
    if (!this.#settings.web)
      throw new Error(`The web is turned off (browser.web). Only the documents under ${FOLDER_ROOT} can be opened.`);
    return this.#readers.run("convert", await fetchPage(url, domains, this.#settings, signal), signal);
  }
}
