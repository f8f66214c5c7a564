import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { installWheel } from "../../tools/wheels/install.ts";
import { PackageIndex } from "../../tools/wheels/package-index.ts";
import { readPipConfig } from "../../tools/wheels/pip-config.ts";
import { temporaryFolder } from "../support/files.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { makeWheel, serveWheels } from "../support/servers/wheels.ts";

const OTTER = makeWheel("Sea_Otter-1.0-py3-none-any.whl", { "otter/a.py": "legs = 4", "otter/lib/b.so": "b" });
const newFolder = () => join(temporaryFolder(), "otter");
const install = (folder, { indexUrl }, options) =>
  installWheel(OTTER, folder, { index: new PackageIndex({ indexUrl }), ...options });

test("a wheel is found on the index and unpacked, once, also by several at a time", async () => {
  const [server, folder, progress] = [await serveWheels([OTTER]), newFolder(), []];
  await Promise.all([install(folder, server, { onBytes: (bytes) => progress.push(bytes) }), install(folder, server)]);
  expect(readFileSync(join(folder, "otter/a.py"), "utf8")).toBe("legs = 4");
  expect([progress[0], progress.at(-1)]).toEqual([0, OTTER.bytes.length]);
  expect(readdirSync(dirname(folder))).toEqual(["otter"]);
  await install(folder, server);
  expect(server.calls).toHaveLength(4);
});

test("files can be moved or left out, and every user may read them", async () => {
  const folder = newFolder();
  const place = (path) => (path.endsWith(".so") ? "lib/b.so" : undefined);
  await install(folder, await serveWheels([OTTER]), { place });
  expect(readdirSync(folder, { recursive: true })).toEqual(["lib", join("lib", "b.so")]);
  expect(statSync(join(folder, "lib/b.so")).mode & 0o004).toBe(0o004);
});

const cutShort = (response) => response.write("PK", () => response.destroy());
test.each([
  ["other bytes", [{ ...OTTER, bytes: Buffer.from("other") }], "does not have the expected SHA-256"],
  ["half a file", [{ ...OTTER, send: cutShort }], /stopped after|cannot be reached/],
  ["another release", [makeWheel("Sea_Otter-2.0-py3-none-any.whl", {})], "does not list Sea_Otter-1.0"],
  ["no such project", [], "/simple/sea-otter/ answered HTTP 404"],
])("an index with %s leaves nothing behind", async (_, wheels, problem) => {
  const folder = newFolder();
  await expect(install(folder, await serveWheels(wheels))).rejects.toThrow(problem);
  expect(readdirSync(dirname(folder))).toEqual([]);
});

test("a path that leads out of the folder is refused", async () => {
  const wheel = makeWheel("bad-1.0-py3-none-any.whl", { "../../planted": "x" });
  const [index, folder] = [new PackageIndex(await serveWheels([wheel])), newFolder()];
  await expect(installWheel(wheel, folder, { index })).rejects.toThrow("invalid relative path");
  expect(readdirSync(dirname(folder))).toEqual([]);
});

test("what a killed download left is removed once it is old", async () => {
  const folder = newFolder();
  for (const age of ["old", "new"]) mkdirSync(`${folder}.part-${age}`);
  utimesSync(`${folder}.part-old`, 0, 0);
  await install(folder, await serveWheels([OTTER]));
  expect(readdirSync(dirname(folder))).toEqual(["otter", "otter.part-new"]);
});

test("the index's password goes to the index alone, and into no error", async () => {
  const files = await serveWheels([OTTER]);
  const server = await serveWheels([{ ...OTTER, url: `${files.url}/files/${OTTER.filename}` }]);
  const indexUrl = server.indexUrl.replace("//", "//ann:p%40ss@");
  await install(newFolder(), { indexUrl });
  const sent = [server, files].map(({ calls }) => calls[0].headers.authorization);
  expect(sent).toEqual([`Basic ${btoa("ann:p@ss")}`, undefined]);
  await server.close();
  const { message } = await install(newFolder(), { indexUrl }).catch((error) => error);
  expect(message).toMatch(/^http:\/\/127\.0\.0\.1:\d+ cannot be reached \(.*ECONNREFUSED[^@]*$/);
});

test("downloads go through the proxy that the variables name, but for NO_PROXY's hosts", async () => {
  const server = await serveWheels([OTTER]);
  const proxy = await startProxy();
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("http_proxy", `http://${proxy.address}`).stubEnv("no_proxy", "127.0.0.1");
  await install(newFolder(), server);
  expect(proxy.seen).toEqual([]);
  vi.stubEnv("no_proxy", "");
  await install(newFolder(), server);
  expect(proxy.seen.length).toBeGreaterThan(0);
});

test.runIf(process.platform !== "win32")("pip's variables override its files, and no-index forbids downloads", () => {
  const HOME = temporaryFolder();
  mkdirSync(join(HOME, ".config/pip"), { recursive: true });
  writeFileSync(join(HOME, ".config/pip/pip.conf"), "[global]\nindex-url = https://user.test/simple\ncert = /ca.pem");
  const PIP_CONFIG_FILE = join(HOME, "named.conf");
  writeFileSync(PIP_CONFIG_FILE, "[install]\nindex_url = https://named.test/simple");
  expect(readPipConfig({ HOME })).toMatchObject({ indexUrl: "https://user.test/simple", cert: "/ca.pem" });
  expect(readPipConfig({ HOME, PIP_CONFIG_FILE }).indexUrl).toBe("https://named.test/simple");
  expect(readPipConfig({ HOME, PIP_CONFIG_FILE, PIP_INDEX_URL: "https://a.test" }).indexUrl).toBe("https://a.test");
  expect(() => new PackageIndex(readPipConfig({ HOME, PIP_NO_INDEX: "1" }))).toThrow("no-index");
});
