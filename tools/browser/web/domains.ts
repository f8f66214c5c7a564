import type { SessionOptions } from "../../tool.ts";

const withoutRoot = (hostname: string): string => hostname.replace(/(?<!\.)\.+$/, "");

/** Normalizes a domain list's entry to the form of a parsed URL's host: lower case and punycode. */
export function parseHost(entry: string): string | undefined {
  const bare = entry.trim().replace(/^(https?:\/\/)?(\*?\.)?/i, "");
  const host = withoutRoot(URL.parse(`http://${bare}`)?.hostname ?? "");
  return /^([\w-]+(\.[\w-]+)*|\[.+\])$/.test(host) ? host : undefined;
}

const parseHosts = (entries: readonly string[]): string[] => entries.flatMap((entry) => parseHost(entry) ?? []);

const covers = (domains: readonly string[], host: string): boolean =>
  domains.some((domain) => host === domain || host.endsWith(`.${domain}`));

function inBoth(a: readonly string[], b: readonly string[]): string[] {
  return [...new Set([...a.filter((domain) => covers(b, domain)), ...b.filter((domain) => covers(a, domain))])];
}

/** The operator's lists, narrowed by a request's. */
export class Domains {
  /** Undefined allows all, and empty allows none. */
  readonly allowed: readonly string[] | undefined;
  readonly denied: readonly string[];

  constructor(
    operator: { readonly allowDomains: readonly string[]; readonly denyDomains: readonly string[] },
    { allowedDomains = [], blockedDomains = [] }: SessionOptions,
  ) {
    const [first, second] = [operator.allowDomains, allowedDomains].filter((list) => list.length > 0).map(parseHosts);
    this.allowed = first && second ? inBoth(first, second) : first;
    this.denied = parseHosts([...operator.denyDomains, ...blockedDomains]);
  }

  permits(url: URL): boolean {
    const host = withoutRoot(url.hostname);
    return !covers(this.denied, host) && (this.allowed === undefined || covers(this.allowed, host));
  }
}
