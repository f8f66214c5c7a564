/** Pure functions only: nothing here opens a connection. */
import { expect, test } from "vitest";
import { BrowserTool } from "../../../tools/browser/browser-tool.ts";
import { blockedKind } from "../../../tools/browser/web/addresses.ts";
import { Domains } from "../../../tools/browser/web/domains.ts";
import { SETTINGS } from "./settings.ts";

test.each(
  Object.entries({
    loopback: "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1",
    private: "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 100.100.100.200 fc00::1 fd00:ec2::254",
    "link-local": "169.254.169.254 ::ffff:a9fe:a9fe fe80::1 fe80::1%eth0",
    metadata: "168.63.129.16 ::ffff:168.63.129.16",
    reserved: `0.0.0.0 0.1.2.3 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 203.0.113.1
      :: ::7f00:1 ff02::1 fec0::1 2002:7f00:1:: 2001::1 2001:db8::1 64:ff9b:1::1`,
    malformed: "localhost 127.1 0x7f.0.0.1 2130706433",
  }),
)("%s addresses are refused", (kind, addresses) => {
  for (const address of addresses.split(/\s+/)) expect([address, blockedKind(address, [])]).toEqual([address, kind]);
});

test("public addresses pass, up to the edge of each private range", () => {
  const addresses =
    "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 2606:4700::1 ::ffff:b00:1 64:ff9b::b00:1";
  expect(addresses.split(" ").filter((address) => blockedKind(address, []))).toEqual([]);
});

test("the operator's addresses and ranges pass, and their neighbours do not", () => {
  const allowed = ["10.1.0.0/16", "127.0.0.1", "fd00::/8"];
  const passes = (address) => blockedKind(address, allowed) === undefined;
  expect(["10.1.255.255", "::ffff:10.1.0.1", "127.0.0.1", "fd12::1"].map(passes)).toEqual([true, true, true, true]);
  expect(["10.2.0.0", "127.0.0.2", "::1", "fc00::1"].filter(passes)).toEqual([]);
});

const HOSTS = ["a.example", "docs.a.example", "docs.a.example.", "nota.example", "a.example.org", "bücher.example"];

test.each([
  [{}, {}, HOSTS],
  [{ allowDomains: ["A.example."] }, { allowedDomains: [] }, HOSTS.slice(0, 3)],
  [{ denyDomains: ["*.a.example", "BÜCHER.example"] }, {}, HOSTS.slice(3, 5)],
  [
    { allowDomains: ["a.example"] },
    { allowedDomains: ["https://docs.a.example/x", "nota.example"] },
    HOSTS.slice(1, 3),
  ],
  [{ allowDomains: ["docs.a.example"] }, { allowedDomains: ["example"] }, HOSTS.slice(1, 3)],
  [{ allowDomains: ["a.example"] }, { allowedDomains: ["nota.example"] }, []],
  [{ allowDomains: ["a.example"] }, { blockedDomains: ["docs.a.example"] }, ["a.example"]],
  [{ denyDomains: ["a.example"] }, { allowedDomains: ["a.example"] }, []],
  [{}, { allowedDomains: ["not a domain"] }, []],
])("the lists %j, narrowed by %j, leave %j", (settings, options, hosts) => {
  const domains = new Domains({ ...SETTINGS, ...settings }, options);
  expect(HOSTS.filter((host) => domains.permits(new URL(`https://${host}:8443/`)))).toEqual(hosts);
});

test.each([
  [{ search: "folder" }, "browser.folder is not set"],
  [{ folder: import.meta.filename }, /^browser\.folder is ".*", where there is no folder\. Set it/],
  [{ search: "searxng" }, "browser.searchUrl is not set. Give SearXNG's root"],
  [{ search: "searxng", searchUrl: "localhost:8888" }, "browser.searchUrl is not an http or https URL"],
  [{ search: "brave", searchKey: " " }, "browser.searchKey is not set"],
  [{ search: "exa", searchKey: "se cret" }, /^browser\.searchKey has a space(?!.*cret)/],
  [{ search: "tavily", searchKey: "k", web: false }, "browser.web is false, and tavily needs the network"],
  [{ web: false }, "nothing can be opened. Set browser.folder"],
  [{ allowDomains: ["https://a.example/docs"] }, 'browser.allowDomains has "https://a.example/docs"'],
  [{ denyDomains: ["a.example,b.example"] }, "browser.denyDomains has"],
  [{ allowAddresses: ["10.0.0.0/33"] }, 'browser.allowAddresses has "10.0.0.0/33"'],
  [{ allowAddresses: ["localhost"] }, "Write each as 10.1.2.3 or 10.1.0.0/16"],
])("the settings %j are refused", (settings, message) => {
  expect(() => new BrowserTool({ ...SETTINGS, ...settings }, async () => 0)).toThrow(message);
});
