/** Sends downloads through the proxy that the environment names, if any. */
import { type Dispatcher, EnvHttpProxyAgent } from "undici";

export interface RouteOptions extends Omit<EnvHttpProxyAgent.Options, "httpProxy" | "httpsProxy"> {
  /** Takes the place of the variables that name a proxy. */
  readonly proxy?: string;
}

/** Lower case comes first, as in curl and Python. */
const readVariable = (name: string): string | undefined => process.env[name.toLowerCase()] || process.env[name];

/** Accepts the spellings that curl and Python do. The error leaves out the address, which may hold a password. */
function normalizeProxy(address: string | undefined): string {
  if (!address) return "";
  const url = address.includes("://") ? address.replace(/^socks5h:/, "socks5:") : `http://${address}`;
  if (/^(?:https?|socks5):/i.test(url) && URL.canParse(url)) return url;
  throw new Error("the proxy that is set is not an http, https or socks5 address");
}

/** For undici's `fetch`. It follows HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. */
export function createProxyDispatcher({ proxy, ...options }: RouteOptions = {}): Dispatcher {
  const proxyIn = (name: string): string => normalizeProxy(proxy || readVariable(name) || readVariable("ALL_PROXY"));
  return new EnvHttpProxyAgent({
    ...options,
    httpProxy: proxyIn("HTTP_PROXY"),
    httpsProxy: proxyIn("HTTPS_PROXY"),
    // Proxies commonly allow a tunnel only to port 443, so plain HTTP is handed over as it is.
    proxyTunnel: false,
  });
}
