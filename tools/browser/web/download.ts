import { lookup } from "node:dns";
import type { IncomingMessage } from "node:http";
import { isIP, type LookupFunction } from "node:net";
import { describeError, pageTooLarge, withDeadline } from "../failures.ts";
import type { RawDocument } from "../reader/convert.ts";
import type { BrowserSettings } from "../settings.ts";
import { blockedKind } from "./addresses.ts";
import type { Domains } from "./domains.ts";
import { formatStatus, isHttp, readLimited, send } from "./http.ts";

const ACCEPT: string = "text/html, application/xhtml+xml, application/pdf, text/*;q=0.9, */*;q=0.5";
const REDIRECTS: readonly unknown[] = [301, 302, 303, 307, 308];

const refused = (kind: string | undefined): Error =>
  new Error(`The host has a ${kind} address, which is not allowed (browser.allowAddresses).`);

/** The socket connects to the addresses that were checked here, which prevents DNS rebinding. */
const guardedLookup =
  (allowed: readonly string[]): LookupFunction =>
  (hostname, options, answer) =>
    lookup(hostname, { ...options, all: true }, (error, found) => {
      if (error) return answer(error, "");
      const permitted = found.filter(({ address }) => blockedKind(address, allowed) === undefined);
      const [first] = permitted;
      if (first === undefined) return answer(refused(blockedKind(found[0]?.address ?? "", allowed)), "");
      return options.all ? answer(null, permitted) : answer(null, first.address, first.family);
    });

async function get(
  url: URL,
  domains: Domains,
  allowed: readonly string[],
  signal: AbortSignal,
): Promise<IncomingMessage> {
  if (!isHttp(url)) throw new Error("Only http and https URLs can be fetched.");
  if (url.username || url.password) throw new Error("A URL with a user name or password is not fetched.");
  if (!domains.permits(url)) throw new Error(`The domain ${url.hostname} is not allowed.`);
  // Node does no lookup for an IP literal, so that is checked here.
  const literal = url.hostname.replace(/^\[|\]$/g, "");
  const refusal = isIP(literal) === 0 ? undefined : blockedKind(literal, allowed);
  if (refusal !== undefined) throw refused(refusal);
  return send({ url, headers: { accept: ACCEPT }, lookup: guardedLookup(allowed) }, signal);
}

async function readContent(url: URL, response: IncomingMessage, pageMb: number): Promise<RawDocument> {
  if ((response.statusCode ?? 0) >= 300) throw new Error(`${formatStatus(response)}.`);
  const bytes = await readLimited(response, pageMb);
  if (bytes === undefined) throw pageTooLarge(pageMb);
  return { url: url.href.replace(/#.*/, ""), contentType: response.headers["content-type"], bytes };
}

export function fetchPage(
  first: URL,
  domains: Domains,
  settings: BrowserSettings,
  signal: AbortSignal,
): Promise<RawDocument> {
  const { allowAddresses, redirects, pageMb, timeoutSeconds } = settings;
  return withDeadline(timeoutSeconds, signal, async (stop) => {
    let url = first;
    for (let hops = 0; hops <= redirects; hops += 1) {
      let response: IncomingMessage | undefined;
      try {
        response = await get(url, domains, allowAddresses, stop);
        const { location } = response.headers;
        if (location === undefined || !REDIRECTS.includes(response.statusCode))
          return await readContent(url, response, pageMb);
        // Node reads headers as Latin-1, and browsers read this one as UTF-8.
        url = new URL(Buffer.from(location, "latin1").toString(), url);
      } catch (error) {
        throw hops === 0 ? error : new Error(`It redirects to ${url.href}: ${describeError(error)}`);
      } finally {
        response?.destroy();
      }
    }
    throw new Error(`It redirects more than ${redirects} times (browser.redirects).`);
  });
}
