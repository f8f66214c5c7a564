import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { slowTest } from "../../support/slow.ts";
import { SETTINGS } from "./settings.ts";
import { bodyOf, browserWith, copyOfFixtures, driving, pdfOf, pdfText, reply, serve, toolWith } from "./support.ts";

const hello = (response) => reply(response, "text/html", "<title>Hi</title><a href=next>Next</a>");
const redirect = (response, location) => response.writeHead(302, { location }).end();
const redirecting = (response, { parameters }) => (parameters.to ? redirect(response, parameters.to) : hello(response));

test("a page is shown under the URL that answered, and its links start from there", async () => {
  const { url, requests } = await serve(redirecting);
  const { open } = browserWith();
  expect(await open(`view-source:${url}/?to=/caf%25C3%25A9/a%23part`)).toMatchObject({
    output: expect.stringContaining(`[0] Hi (${url}/café/a)\n`),
    visit: { type: "open_page", url: `${url}/caf%C3%A9/a` },
  });
  await open(0);
  expect(requests.map(({ path }) => path)).toEqual(["/", "/caf%C3%A9/a", "/caf%C3%A9/next"]);
});

test("a loopback server is never connected to, however its host is spelt, unless it is allowed", async () => {
  const { port, connections } = await serve(hello);
  const { open } = browserWith({ allowAddresses: [] });
  for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
    for (const scheme of ["http", "https"])
      expect((await open(`${scheme}://${host}:${port}/`)).output).toMatch(/`: The host has a loopback address, which/);
  expect(connections()).toBe(0);
  expect(bodyOf(await browserWith().open(`http://localhost:${port}/`))).toEqual(["【0†Next】"]);
});

test.runIf(process.platform === "linux")("a redirect is held to the address rule", async () => {
  const [allowed, other] = [await serve(redirecting), await serve(hello, "127.0.0.2")];
  const start = `${allowed.url}/?to=${other.url}`;
  expect((await browserWith().open(start)).output).toContain(`It redirects to ${other.url}/: The host has a loopback`);
  expect(other.connections()).toBe(0);
  expect((await browserWith({ allowAddresses: ["127.0.0.0/30"] }).open(start)).failed).toBe(false);
});

test.each([
  [{ denyDomains: ["localhost"] }, {}],
  [{ allowDomains: ["127.0.0.1"] }, { allowedDomains: ["localhost", "127.0.0.1"] }],
  [{}, { blockedDomains: ["localhost"] }],
])("the lists %j and %j hold for a URL and for a redirect", async (settings, options) => {
  const { url, port, requests } = await serve(redirecting);
  const { open } = browserWith(settings, options);
  for (const start of ["", `${url}/?to=`])
    expect((await open(`${start}http://localhost:${port}/x`)).output).toContain("The domain localhost is not allowed.");
  expect(requests.map(({ path }) => path)).toEqual(["/"]);
});

test("only http and https are fetched, and the web cannot lead into the folder", async () => {
  const { url, port } = await serve(redirecting);
  const folder = copyOfFixtures();
  const { open } = browserWith({ folder });
  for (const target of [`file://${folder}/rivers.md`, "data:text/plain,a", `${url}/?to=folder://documents/rivers.md`])
    expect((await open(target)).output).toContain("Only http and https URLs can be fetched.");
  expect((await open(`http://me:secret@127.0.0.1:${port}/`)).output).toContain("user name or password");
  expect((await open("sea otters")).output).toContain("It is not a full URL.");
});

test("with the web off, nothing is fetched", async () => {
  const { url, connections } = await serve(hello);
  expect((await browserWith({ web: false, folder: copyOfFixtures() }).open(url)).output).toContain("web is turned off");
  expect(connections()).toBe(0);
});

test("redirects are followed up to the limit", async () => {
  const { url } = await serve((response, { path }) =>
    path === "/0" ? hello(response) : redirect(response, `/${path.slice(1) - 1}`),
  );
  const { open } = browserWith();
  expect((await open(`${url}/3`)).failed).toBe(false);
  expect((await open(`${url}/4`)).output).toContain("It redirects more than 3 times (browser.redirects).");
});

test.each([
  ["identity", Buffer.from],
  ["gzip", gzipSync],
  ["deflate", deflateSync],
  ["br", brotliCompressSync],
])("the size limit counts the bytes of %s after decompression", async (encoding, compress) => {
  const { url } = await serve((response, { path }) =>
    reply(response, "text/plain", compress("a".padEnd(path.slice(1))), { "content-encoding": encoding }),
  );
  const { open } = browserWith({ pageMb: 1 });
  expect(bodyOf(await open(`${url}/${2 ** 20}`))).toEqual(["a"]);
  expect((await open(`${url}/${2 ** 20 + 1}`)).output).toContain("It is larger than 1 MB (browser.pageMb).");
});

test.each([
  ["HTTP 404 Not Found.", (response) => response.writeHead(404, "Obey me").end()],
  ["The connection was closed early.", (response) => response.destroy()],
  ["The connection was closed early.", (response) => response.write("part", () => response.destroy())],
  [
    "The connection was closed early.",
    (response) => response.writeHead(101, { connection: "upgrade", upgrade: "x" }).end(),
  ],
  [
    "The compressed reply is damaged.",
    (response) => reply(response, "text/html", "plain", { "content-encoding": "gzip" }),
  ],
  ["Invalid URL", (response) => redirect(response, "http://[")],
])("a server's failure is a result: %s", async (cause, answer) => {
  const { url } = await serve(answer);
  expect(await browserWith().open(url)).toMatchObject({
    output: `Error fetching URL \`${url}\`: ${cause}`,
    failed: true,
  });
});

test("a body that never ends meets the time limit", async () => {
  const { url } = await serve((response) => response.write("a"));
  expect((await browserWith({ timeoutSeconds: 0.1 }).open(url)).output).toContain("It took more than 0.1 s");
});

test.each(["the signal", "the session's end", "the tool's end"])("%s drops the connection", async (cause) => {
  const { url, server } = await serve(() => {});
  const tool = toolWith();
  const { call, session } = driving(tool.open());
  const cancel = new AbortController();
  const result = call("open", { id: url }, cancel.signal).catch((reason) => ({ output: `rejected: ${reason}` }));
  const [request] = await once(server, "request");
  const dropped = once(request.socket, "close");
  if (cause === "the signal") cancel.abort("gone");
  else await (cause === "the tool's end" ? tool : session).close();
  expect((await result).output).toContain(cause === "the signal" ? "rejected: gone" : "The browser is closed.");
  await dropped;
});

slowTest("a page that takes too long to convert is stopped, and holds up no other", async () => {
  const slow = "<b>".repeat(500_000) + "</i>".repeat(1_000_000);
  const { url } = await serve((response, { path }) =>
    path === "/slow" ? reply(response, "text/html", slow) : hello(response),
  );
  const tool = toolWith({ timeoutSeconds: 600 });
  const [first, second] = [driving(tool.open()), driving(tool.open())];
  const caller = new AbortController();
  const stopped = first.call("open", { id: `${url}/slow` }, caller.signal);
  expect((await browserWith({ timeoutSeconds: 2 }).open(`${url}/slow`)).output).toContain("It took more than 2 s");
  for (let page = 0; page < 5; page += 1) expect((await Promise.race([stopped, second.open(url)])).failed).toBe(false);
  caller.abort();
  await expect(stopped).rejects.toThrow();
  expect((await first.open(url)).failed).toBe(false);
});

slowTest("a PDF that inflates to a gigabyte meets the memory limit, and the next one opens", async () => {
  // Each pair of bytes stands for 128 spaces.
  const stream = deflateSync(Buffer.alloc(2 ** 24, "\x81 ", "latin1")).toString("latin1");
  const pdfs = {
    "/large": pdfOf([stream], { filter: "/Filter [/FlateDecode /RunLengthDecode]" }),
    "/": pdfOf([pdfText("Fine.")]),
  };
  const { url } = await serve((response, { path }) => reply(response, "application/pdf", pdfs[path]));
  const { open } = browserWith();
  expect((await open(`${url}/large`)).output).toContain("Reading it needs more than 512 MB of memory.");
  expect(bodyOf(await open(url))).toEqual(["[Page 1]", "Fine."]);
});

test("without a back end, search and the check say so", async () => {
  const tool = toolWith();
  expect((await driving(tool.open()).search("a")).output).toMatch(/^Error during search for `a`: Search is not set up/);
  expect(await tool.check()).toBe("opens web pages; has no search, which browser.search sets up");
});

test.each(["await tool.close();", ""])("a program that has browsed ends by itself, after `%s`", async (ending) => {
  const { url } = await serve(hello);
  const program = `
    import { BrowserTool } from "${new URL("../../../dist/tools/browser/browser-tool.js", import.meta.url)}";
    const tool = new BrowserTool(${JSON.stringify({ ...SETTINGS, timeoutSeconds: 600 })}, async () => 0);
    const { failed } = await tool.open().call({ name: "open", input: '{"id":"${url}"}' }, new AbortController().signal);
    ${ending}
    console.log(String(failed));`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], {
    timeout: 20_000,
  });
  expect(stdout).toBe("false\n");
});
