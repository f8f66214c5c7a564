/** Calls the server that sent this page, as any other client would. */
import { clearStored, readStored, writeStored } from "./tab-storage.ts";

export class ApiError extends Error {
  /** Zero if the server did not answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasSecret = (): boolean => readStored("key") !== undefined;

/** The key is never sent in a URL. Nothing of the key before it is left for the next person. */
export function setSecret(secret: string | undefined): void {
  clearStored();
  if (secret !== undefined) writeStored("key", secret);
}

/** Takes the owner's secret from the link that `runtime serve` printed, and out of the address bar. */
export function takeSecretFromLink(): void {
  const secret = /^#secret=([\da-f]+)$/.exec(location.hash)?.[1];
  if (secret === undefined) return;
  setSecret(secret);
  history.replaceState(null, "", location.pathname);
}

/** `path` is relative to `/v1/`. Rejects with an ApiError, unless it was aborted. */
export async function callApi(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (hasSecret()) headers.set("authorization", `Bearer ${readStored("key")}`);
  const reply = await fetch(`v1/${path}`, { ...init, headers, cache: "no-store" }).catch((error: unknown) => {
    throw init.signal?.aborted ? error : new ApiError(0, "The server is not answering.");
  });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => undefined);
  throw new ApiError(reply.status, body?.error?.message ?? `The server answered with status ${reply.status}.`);
}

export const fetchJson = async <Body>(path: string, init?: RequestInit): Promise<Body> =>
  (await callApi(path, init)).json();

/** Leaves out the parameters that are empty. */
export function withQuery(path: string, parameters: Readonly<Record<string, string | undefined>>): string {
  const given = Object.entries(parameters).filter((pair): pair is [string, string] => Boolean(pair[1]));
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given)}`;
}

/** A link cannot send the key, so the file is fetched first. Its type is dropped, so it can never open as a page. */
export async function downloadFile(path: string, name: string): Promise<void> {
  const content = await (await callApi(path)).blob();
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  URL.revokeObjectURL(url);
}
