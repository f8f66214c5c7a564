import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readHubSettings } from "../../src/weights/hub-settings.ts";
import { oneLine, run } from "../support/cli.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { startProxy } from "../support/servers/proxy.ts";

/** Where downloads are tested too, the machine's own proxy and token are in the environment. */
const INHERITED = Object.keys(process.env).filter((name) => /^(?:HF_|HUGGING)|_proxy$/i.test(name));
const CLEARED = Object.fromEntries(INHERITED.map((name) => [name, undefined]));

/** `login` is the token that `hf auth login` has stored. */
async function published(login) {
  const hub = await startHub("a/b", filesIn(DEMO));
  const HF_HOME = temporaryFolder();
  if (login) writeFileSync(join(HF_HOME, "token"), `${login}\n`);
  const pull = (env) =>
    run(["pull", "a/b"], {
      env: { ...CLEARED, HF_ENDPOINT: hub.url, HF_HOME, RUNTIME_MODELS_DIR: temporaryFolder(), ...env },
    });
  return { hub, pull, HF_HOME };
}

const HOME = homedir();

test.each([
  [{}, join(HOME, ".cache/huggingface/hub"), join(HOME, ".cache/huggingface/token")],
  [{ XDG_CACHE_HOME: "/x" }, "/x/huggingface/hub", "/x/huggingface/token"],
  [{ XDG_CACHE_HOME: "/x", HF_HOME: "~/h" }, join(HOME, "h/hub"), join(HOME, "h/token")],
  [{ HF_HOME: "$SCRATCH/$UNSET", SCRATCH: "/s" }, "/s/$UNSET/hub", "/s/$UNSET/token"],
  [{ HF_HOME: "/h", HUGGINGFACE_HUB_CACHE: "/old", HF_TOKEN_PATH: "/t" }, "/old", "/t"],
  [{ HF_HUB_CACHE: "/c", HUGGINGFACE_HUB_CACHE: "/old", HUGGING_FACE_HUB_TOKEN: "x" }, "/c", "HUGGING_FACE_HUB_TOKEN"],
])("with %j, the cache and the token are where huggingface_hub looks", (env, cacheDir, tokenSource) => {
  const found = readHubSettings(env);
  expect([found.cacheDir, found.tokenSource]).toEqual([cacheDir, tokenSource]);
});

test.each([
  [{}, "Bearer hf_stored"],
  [{ HF_TOKEN: " of-a-mirror\n" }, "Bearer of-a-mirror"],
  [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: "1" }, undefined],
])("after hf auth login, with %j, the hub is sent %s", async (env, authorization) => {
  const { hub, pull } = await published("hf_stored");
  expect((await pull(env)).code).toBe(0);
  expect(new Set(hub.requests.map((request) => request.authorization))).toEqual(new Set([authorization]));
});

test("the token does not follow a redirect to another host", async () => {
  const { hub, pull } = await published("hf_stored");
  const cdn = await startHub("a/b", filesIn(DEMO));
  hub.cdnUrl = cdn.url;
  expect((await pull()).code).toBe(0);
  expect(cdn.requests).toContainEqual({ path: "model.onnx.data", offset: 0, authorization: undefined });
});

test("a login that has expired does not keep a public model from being fetched", async () => {
  const { hub, pull } = await published("hf_expired");
  hub.expiredToken = "hf_expired";
  expect((await pull()).code).toBe(0);
});

test("a gated repository is refused with the steps to take, and is fetched with a token that has access", async () => {
  const { hub, pull, HF_HOME } = await published();
  hub.gateToken = "hf_granted";
  expect(await pull()).toEqual(oneLine(/a\/b is gated.*access at http:.*\/a\/b.*`hf auth login` or set HF_TOKEN/));
  writeFileSync(join(HF_HOME, "token"), "hf_other");
  const refusal = await pull();
  expect(refusal).toEqual(oneLine(/a\/b is gated.*check that the token in \S+token is your account's/));
  expect([refusal.stderr.includes("hf_other"), hub.requests]).toEqual([false, []]);
  expect((await pull({ HF_TOKEN: "hf_granted" })).code).toBe(0);
});

test("HF_HUB_OFFLINE keeps every request from the hub", async () => {
  const { hub, pull } = await published();
  expect(await pull({ HF_HUB_OFFLINE: "true" })).toEqual(oneLine(/HF_HUB_OFFLINE/));
  expect(hub.listings).toBe(0);
});

test.each([
  ["HTTP_PROXY", "http://"],
  ["http_proxy", ""],
  ["ALL_PROXY", "http://"],
])("the listing, the files and their redirects go through %s=%sHOST:PORT", async (name, scheme) => {
  const [{ hub, pull }, proxy] = [await published(), await startProxy()];
  expect((await pull({ [name]: scheme + proxy.address })).code).toBe(0);
  const urls = proxy.seen.map(({ url }) => url.replace(hub.url, "").split("?")[0]);
  expect(urls).toEqual(
    expect.arrayContaining(["/api/models/a/b/tree/main", "/a/b/resolve/main/config.json", "/cdn/model.onnx.data"]),
  );
});

test("a host in NO_PROXY is reached directly", async () => {
  const [{ pull }, proxy] = [await published(), await startProxy()];
  expect((await pull({ HTTP_PROXY: proxy.address, NO_PROXY: "other.test,127.0.0.1" })).code).toBe(0);
  expect(proxy.seen).toEqual([]);
});

test("an https hub is asked for through a tunnel, and a proxy's refusal is told without its password", async () => {
  const [{ hub, pull }, proxy] = [await published(), await startProxy()];
  const HF_ENDPOINT = hub.url.replace("http:", "https:");
  const refused = await pull({ HF_ENDPOINT, HTTPS_PROXY: `http://ada:otter@${proxy.address}` });
  expect(refused).toEqual(oneLine(/Proxy response \(407\).*HTTPS_PROXY/));
  expect(proxy.seen).toEqual([{ method: "CONNECT", url: new URL(hub.url).host, login: `Basic ${btoa("ada:otter")}` }]);
  const malformed = await pull({ HF_ENDPOINT, HTTPS_PROXY: `ftp://ada:otter@${proxy.address}` });
  expect(malformed).toEqual(oneLine(/the proxy that is set is not an http/));
  expect(refused.stderr + malformed.stderr).not.toContain("otter");
});
