/** A client of Python's "simple" package index (PEP 503), which PyPI and every mirror of it serve. */
import { readFileSync } from "node:fs";
import { unescape as decodePercents } from "node:querystring";
import { Parser } from "htmlparser2";
import { type Dispatcher, fetch, type Response } from "undici";
import { createProxyDispatcher } from "../proxy.ts";
import { type PipConfig, readPipConfig } from "./pip-config.ts";
import { normalizeName } from "./requirement.ts";

export interface IndexedFile {
  readonly filename: string;
  readonly url: string;
  readonly sha256: string | undefined;
  readonly requiresPython: string | undefined;
  readonly isYanked: boolean;
  /** Whether a wheel's METADATA can be had alone, at its address plus `.metadata` (PEP 658). */
  readonly hasMetadata: boolean;
}

const CONNECT_TIMEOUT_MS: number = 5000;
/** A mirror may fetch a large file whole before it answers. */
const SILENCE_TIMEOUT_MS: number = 120_000;

function readLink(attributes: Record<string, string>, pageUrl: string): IndexedFile {
  const url = new URL(attributes.href ?? "", pageUrl);
  const sha256 = url.hash.match(/^#sha256=([0-9a-f]{64})$/)?.[1];
  url.hash = "";
  return {
    filename: decodePercents(url.pathname).split(/[/\\]/).at(-1) ?? "",
    url: url.href,
    sha256,
    requiresPython: attributes["data-requires-python"] || undefined,
    isYanked: "data-yanked" in attributes,
    hasMetadata: "data-core-metadata" in attributes,
  };
}

/** Its requests go through the proxy that pip's configuration or the environment names. */
export class PackageIndex {
  /** Without any password, so it can be shown. */
  readonly url: string;
  readonly #authorization: string | undefined;
  readonly #dispatcher: Dispatcher;

  /** Throws where pip's configuration forbids downloads, or makes no sense. */
  constructor({ indexUrl, cert, proxy }: PipConfig = readPipConfig()) {
    if (indexUrl === undefined) throw new Error("pip's no-index setting forbids downloads.");
    if (!/^https?:/i.test(indexUrl) || !URL.canParse(indexUrl))
      throw new Error("pip's index-url is not an http or https address.");
    const { origin, pathname, username, password } = new URL(indexUrl);
    this.url = origin + pathname.replace(/\/+$/, "");
    const credentials = Buffer.from(`${decodePercents(username)}:${decodePercents(password)}`);
    this.#authorization = username === "" ? undefined : `Basic ${credentials.toString("base64")}`;
    const connect = { timeout: CONNECT_TIMEOUT_MS, ...(cert !== undefined && { ca: readFileSync(cert) }) };
    this.#dispatcher = createProxyDispatcher({
      proxy,
      connect,
      proxyTls: connect,
      headersTimeout: SILENCE_TIMEOUT_MS,
      bodyTimeout: SILENCE_TIMEOUT_MS,
    });
  }

  /** Every file of every release of a project. */
  async listFiles(project: string, signal?: AbortSignal): Promise<IndexedFile[]> {
    const page = await this.get(`${this.url}/${encodeURIComponent(normalizeName(project))}/`, signal);
    const files: IndexedFile[] = [];
    const parser = new Parser({
      onopentag(name: string, attributes: Record<string, string>): void {
        if (name === "a" && URL.canParse(attributes.href ?? "", page.url)) files.push(readLink(attributes, page.url));
      },
    });
    parser.end(await page.text());
    return files;
  }

  /** Rejects unless the status is a success. The index's password goes to no other host. */
  async get(url: string, signal?: AbortSignal): Promise<Response> {
    const { origin, pathname } = new URL(url);
    const headers: Record<string, string> = { accept: "text/html, */*;q=0.1" };
    if (this.#authorization !== undefined && origin === new URL(this.url).origin)
      headers.authorization = this.#authorization;
    const response = await fetch(url, { headers, signal, dispatcher: this.#dispatcher }).catch((error: Error) => {
      signal?.throwIfAborted();
      // fetch hides the real reason in `cause`.
      const { message, code } = (error.cause ?? error) as NodeJS.ErrnoException;
      throw new Error(`${origin} cannot be reached (${message || code}).`);
    });
    if (response.ok) return response;
    await response.body?.cancel();
    throw new Error(`${origin}${pathname} answered HTTP ${response.status}.`);
  }
}
