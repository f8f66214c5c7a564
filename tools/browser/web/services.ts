/** How each search service is asked, and how its answer is read. */
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { type Hit, MAX_HITS, SNIPPET_CHARACTERS } from "../pages/results.ts";
import type { Domains } from "./domains.ts";
import type { HttpRequest } from "./http.ts";

export type ServiceName = "searxng" | "brave" | "exa" | "tavily";

interface ServiceRequest extends Partial<Pick<HttpRequest, "headers" | "json">> {
  readonly path: string;
  readonly parameters?: Readonly<Record<string, string>>;
}

export interface Service {
  readonly root?: string;
  ask(query: string, domains: Domains, key: string): ServiceRequest;
  /** Throws a ZodError for anything but this service's answer. */
  read(body: unknown): Hit[] | Promise<Hit[]>;
  /** By HTTP status. */
  readonly remedies: Readonly<Record<number, string>>;
  /** How long a 429 lasts, where `Retry-After` does not say. */
  waitSeconds?(headers: IncomingHttpHeaders): number | undefined;
}

const CHECK_KEY: string = "Check browser.searchKey.";
const ADD_CREDIT: string = "The account's credit or limit is used up.";
const MAX_SITES: number = 5;

const text = z.string().catch("");
const RESULT = z.object({
  url: text,
  title: text,
  content: text,
  description: text,
  highlights: z.array(text).catch([]),
});
const RESULTS = z.object({ results: z.array(RESULT) });

const contentHit = ({ url, title, content }: z.infer<typeof RESULT>): Hit => ({ url, title, snippet: content });

/** `site:` operators, for a service with no domain parameter. Without them, few results would pass the allow list. */
const siteFilter = ({ allowed = [] }: Domains): string =>
  allowed.length > MAX_SITES ? "" : allowed.map((domain) => `site:${domain}`).join(" OR ");

function shortened(query: string, characters: number, words: number = characters): string {
  return [...query.trim().split(/\s+/, words).join(" ")].slice(0, characters).join("");
}

/**
 * To SearXNG, a word that starts with `!`, `:` or `<` chooses an engine, a language or a timeout, or causes a redirect.
 * It also splits words at some control characters.
 */
const withoutCommands = (query: string): string => query.replace(/\p{Cc}/gu, " ").replace(/(?<!\S)[!:<]\S*/g, '"$&"');

const searxng: Service = {
  ask: (query, domains) => ({
    path: "search",
    parameters: { q: `${withoutCommands(query)} ${siteFilter(domains)}`.trim(), format: "json" },
  }),
  read(body) {
    const answer = RESULTS.extend({ unresponsive_engines: z.array(z.array(text)).catch([]) }).parse(body);
    const failures = answer.unresponsive_engines.map(([engine, cause]) => `${engine} (${cause})`);
    if (answer.results.length === 0 && failures.length > 0)
      throw new Error(`There are no results, and these engines failed: ${failures.join(", ")}.`);
    return answer.results.map(contentHit);
  },
  remedies: {
    403: "Add json to search.formats in SearXNG's settings.yml.",
    429: "Add this server's address to pass_ip in SearXNG's limiter.toml.",
  },
};

const brave: Service = {
  root: "https://api.search.brave.com",
  ask(query, domains, key) {
    const sites = siteFilter(domains).length > 200 ? "" : siteFilter(domains);
    const q = sites
      ? `${shortened(query, 399 - sites.length, 50 - 2 * MAX_SITES)} ${sites}`
      : shortened(query, 400, 50);
    return {
      path: "res/v1/web/search",
      parameters: { q, count: String(MAX_HITS), result_filter: "web", text_decorations: "false" },
      headers: { "x-subscription-token": key },
    };
  },
  async read(body) {
    const { web } = z.object({ type: z.literal("search"), web: RESULTS.nullish() }).parse(body);
    const { decodeHTML } = await import("entities/decode");
    return (web?.results ?? []).map(({ url, title, description }) => ({
      url,
      title: decodeHTML(title),
      snippet: decodeHTML(description),
    }));
  },
  remedies: { 401: CHECK_KEY, 402: ADD_CREDIT, 403: CHECK_KEY, 422: CHECK_KEY },
  // Each header has one figure for the second and one for the month. The windows that are used up decide.
  waitSeconds(headers) {
    const figures = (name: string): number[] => String(headers[`x-ratelimit-${name}`]).split(",").map(Number);
    const [limits, remaining] = [figures("limit"), figures("remaining")];
    const waits = figures("reset").filter((_, window) => remaining[window] === 0 && limits[window] !== 0);
    return waits.length > 0 ? Math.max(...waits) : undefined;
  },
};

const exa: Service = {
  root: "https://api.exa.ai",
  ask: (query, { allowed, denied }, key) => ({
    path: "search",
    headers: { "x-api-key": key },
    json: {
      query,
      numResults: MAX_HITS,
      contents: { highlights: { maxCharacters: SNIPPET_CHARACTERS } },
      ...(allowed ? { includeDomains: allowed } : denied.length > 0 && { excludeDomains: denied.slice(0, 1200) }),
    },
  }),
  read: (body) =>
    RESULTS.parse(body).results.map(({ url, title, highlights }) => ({ url, title, snippet: highlights.join(" ") })),
  remedies: { 401: CHECK_KEY, 402: ADD_CREDIT },
};

const tavily: Service = {
  root: "https://api.tavily.com",
  ask: (query, { allowed, denied }, key) => ({
    path: "search",
    headers: { authorization: `Bearer ${key}` },
    json: {
      query: shortened(query, 400),
      max_results: MAX_HITS,
      // In Tavily's other mode the list only affects ranking, and few of the results would pass it.
      ...(allowed && allowed.length <= 300 && { include_domains: allowed, include_domains_mode: "restrict" }),
      exclude_domains: denied.slice(0, 150),
    },
  }),
  read: (body) => RESULTS.parse(body).results.map(contentHit),
  remedies: { 401: CHECK_KEY, 432: ADD_CREDIT, 433: ADD_CREDIT },
};

export const SERVICES: Readonly<Record<ServiceName, Service>> = { searxng, brave, exa, tavily };
