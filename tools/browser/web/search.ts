import type { IncomingMessage } from "node:http";
import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { orUndefined } from "../../or-undefined.ts";
import { describeError, withDeadline } from "../failures.ts";
import { type Hit, MAX_HITS } from "../pages/results.ts";
import type { BrowserSettings } from "../settings.ts";
import type { Domains } from "./domains.ts";
import { formatStatus, type HttpRequest, isHttp, readLimited, send } from "./http.ts";
import { SERVICES, type Service, type ServiceName } from "./services.ts";

const ATTEMPTS: number = 3;
const ANSWER_MB: number = 4;
const CHECK_URL: string = "Check browser.searchUrl.";

/** The error message, in the shapes that SearXNG, Exa (either of the first two), Brave and Tavily use. */
const ERROR_MESSAGE = z.union([
  z.object({ error: z.string() }).transform(({ error }) => error),
  z.object({ error: z.object({ message: z.string() }) }).transform(({ error }) => error.message),
  z.object({ error: z.object({ detail: z.string() }) }).transform(({ error }) => error.detail),
  z.object({ detail: z.object({ error: z.string() }) }).transform(({ detail }) => detail.error),
]);

interface Answer {
  readonly response: IncomingMessage;
  /** Undefined if it is not JSON. */
  readonly body: unknown;
}

async function exchange(request: HttpRequest, signal: AbortSignal): Promise<Answer> {
  const response = await send(request, signal).catch((error: unknown) => {
    throw new Error(`${describeError(error)} Check the network and browser.searchUrl.`);
  });
  const bytes = await readLimited(response, ANSWER_MB);
  if (bytes === undefined) throw new Error(`The answer is larger than ${ANSWER_MB} MB. ${CHECK_URL}`);
  return { response, body: orUndefined(() => JSON.parse(bytes.toString())) };
}

function readRetrySeconds(service: Service, { headers }: IncomingMessage): number | undefined {
  const stated = headers["retry-after"] ?? "";
  const seconds = /^\d+$/.test(stated) ? Number(stated) : Math.ceil((Date.parse(stated) - Date.now()) / 1000);
  return Number.isNaN(seconds) ? service.waitSeconds?.(headers) : Math.max(0, seconds);
}

function toSearchError(service: Service, { response, body }: Answer): Error {
  const status = response.statusCode ?? 0;
  const complaint = ERROR_MESSAGE.safeParse(body).data?.replace(/\.?$/, ".");
  const waitSeconds = status === 429 ? readRetrySeconds(service, response) : undefined;
  // A redirect is not followed, since it would take the key elsewhere.
  const remedy = service.remedies[status] ?? ((status < 400 || status === 404) && CHECK_URL);
  const parts = [`${formatStatus(response)}.`, complaint, waitSeconds && `Try again in ${waitSeconds} s.`, remedy];
  return new Error(parts.filter(Boolean).join(" "));
}

/** Waits out a rate limit where the wait leaves time for the search. */
async function ask(service: Service, request: HttpRequest, seconds: number, signal: AbortSignal): Promise<Hit[]> {
  let spareSeconds = seconds / 2;
  for (let attempt = 1; ; attempt += 1) {
    const answer = await exchange(request, signal);
    const { statusCode } = answer.response;
    if (statusCode === 200) return service.read(answer.body);
    const waitSeconds = readRetrySeconds(service, answer.response) ?? attempt;
    spareSeconds -= waitSeconds;
    if (statusCode !== 429 || attempt === ATTEMPTS || spareSeconds < 0) throw toSearchError(service, answer);
    await setTimeout(waitSeconds * 1000, undefined, { signal });
  }
}

function permitted(hits: readonly Hit[], domains: Domains): Hit[] {
  const byUrl = new Map<string, Hit>();
  for (const hit of hits) {
    const url = URL.parse(hit.url);
    if (url && isHttp(url) && domains.permits(url) && !byUrl.has(url.href))
      byUrl.set(url.href, { ...hit, url: url.href });
  }
  return [...byUrl.values()].slice(0, MAX_HITS);
}

export async function searchService(
  name: ServiceName,
  query: string,
  domains: Domains,
  { searchUrl, searchKey, timeoutSeconds }: BrowserSettings,
  signal: AbortSignal,
): Promise<Hit[]> {
  if (domains.allowed?.length === 0) return [];
  const service = SERVICES[name];
  const key = searchKey?.trim() ?? "";
  const { path, parameters = {}, headers, json } = service.ask(query, domains, key);
  const url = new URL(searchUrl ?? service.root ?? "");
  url.pathname = `${url.pathname.replace(/\/$/, "")}/${path}`;
  for (const [parameter, value] of Object.entries(parameters)) url.searchParams.set(parameter, value);
  const request = { url, headers: { accept: "application/json", ...headers }, json };
  try {
    const hits = await withDeadline(timeoutSeconds, signal, (stop) => ask(service, request, timeoutSeconds, stop));
    return permitted(hits, domains);
  } catch (error) {
    if (error instanceof z.ZodError) throw new Error(`The answer is not one that ${name} gives. ${CHECK_URL}`);
    // A service may quote the key that it refuses.
    throw new Error(key === "" ? describeError(error) : describeError(error).replaceAll(key, "[key]"));
  }
}
