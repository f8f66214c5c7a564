/** Authentication. Once any API key exists, one is required. Until then, only local programs are served. */
import { lookup } from "node:dns/promises";
import type { IncomingMessage } from "node:http";
import { BlockList, isIP } from "node:net";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { type Key, Keys } from "../../store/keys.ts";
import { openStore, type StoreSettings } from "../../store/open.ts";

const LOOPBACK: BlockList = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

const CREATE_KEY: string = "Make one with `runtime keys create`.";

const isLoopback = (address: string): boolean =>
  isIP(address) !== 0 && LOOPBACK.check(address, isIP(address) === 6 ? "ipv6" : "ipv4");

/** Throws if a server without API keys would listen on a non-loopback address. */
export async function checkBind(host: string, settings: StoreSettings): Promise<void> {
  const { address } = await lookup(host).catch((error: unknown) => {
    throw new RuntimeError({
      code: "cannot_listen",
      problem: `Cannot listen: ${errorMessage(error)}.`,
      remedy: "Check --host.",
    });
  });
  if (isLoopback(address)) return;
  const database = await openStore(settings);
  if (await new Keys(database).exist().finally(() => database.close())) return;
  const problem = `Other machines can reach ${host}, so it needs an API key, and ${database.location} has none.`;
  throw new RuntimeError({ code: "cannot_listen", problem, remedy: CREATE_KEY });
}

/** Some clients fill both headers, one of them with a placeholder. */
export function listSentSecrets({ headers }: IncomingMessage): string[] {
  const bearer = /^bearer\s+(\S+)$/i.exec(headers.authorization ?? "")?.[1];
  return [bearer, headers["x-api-key"]].flatMap((secret) => secret || []);
}

/** Returns the caller's key, or undefined on a server without keys. New and revoked keys take effect at once. */
export async function authenticate(request: IncomingMessage, keys: Keys, boundHost: string): Promise<Key | undefined> {
  const secrets = listSentSecrets(request);
  const [hasKeys, ...found] = await Promise.all([keys.exist(), ...secrets.map((secret) => keys.withSecret(secret))]);
  if (!hasKeys) return void checkLocal(request, boundHost);
  const key = found.find((each) => each?.revoked_at === null);
  if (key === undefined) throw invalidKeyError(found);
  return key;
}

function invalidKeyError(found: readonly (Key | undefined)[]): RuntimeError {
  const code = "invalid_api_key";
  const problem = `That API key ${found.some(Boolean) ? "has been revoked" : "is not known here"}.`;
  if (found.length > 0) return new RuntimeError({ code, problem });
  const remedy = "Send it as `Authorization: Bearer KEY` or `x-api-key: KEY`.";
  return new RuntimeError({ code, problem: "This server needs an API key.", remedy });
}

/** Rejects cross-site requests (by Origin and Sec-Fetch-Site), DNS rebinding (by Host), and remote addresses. */
function checkLocal({ headers, socket }: IncomingMessage, boundHost: string): void {
  const { host = "", origin = "", "sec-fetch-site": site = "" } = headers;
  const name = host.replace(/^\[|\]?(?::\d*)?$/g, "").toLowerCase();
  const isOwnName =
    isLoopback(name) || /(?:^|\.)localhost$/.test(name) || [boundHost.toLowerCase(), "0.0.0.0", ""].includes(name);
  const isOwnOrigin = ["", `http://${host}`].includes(origin);
  const isOwnSite = ["", "none", "same-origin"].includes(site);
  if (isOwnName && isOwnOrigin && isOwnSite && isLoopback(socket.remoteAddress ?? "")) return;
  const problem = isOwnName
    ? "Without an API key, this server answers only the programs of its own machine, and no web page."
    : `Without an API key, this server does not answer to the name ${JSON.stringify(name)}.`;
  throw new RuntimeError({ code: "forbidden", problem, remedy: CREATE_KEY });
}
