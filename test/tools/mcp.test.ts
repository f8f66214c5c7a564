import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { buildCatalog } from "../../tools/mcp/catalog.ts";
import { McpTool } from "../../tools/mcp/mcp-tool.ts";
import { MessageReader } from "../../tools/mcp/message-reader.ts";
import { createRedactor } from "../../tools/mcp/server.ts";
import { temporaryFolder } from "../support/files.ts";
import { INSTRUCTIONS, logIn, startHttpServer, stdioServer } from "../support/servers/mcp-server.mjs";
import { slowTest } from "../support/slow.ts";

const MIB = 2 ** 20;
const BUILT = pathToFileURL(packagePath("dist/tools/mcp/mcp-tool.js"));
const ok = (output) => ({ output, failed: false });
const failed = (pattern) => ({ output: expect.stringMatching(pattern), failed: true });
const eventually = (read) => expect.poll(read, { timeout: 60_000 });
const namesOf = async (tool) => (await tool.list()).functions.map(({ name }) => name);
const script = (code, env?) => ({ command: process.execPath, args: ["-e", code], env });
/** A zombie has ended, and waits only for whoever adopted it. */
const isRunning = (pid) =>
  /^[^Z]/.test(
    spawnSync("ps", ["-o", "stat=", "-p", `${pid}`])
      .stdout.toString()
      .trim(),
  );

function connect(server, timeoutSeconds = 60) {
  const limits = { timeoutSeconds };
  const tool = new McpTool("pad", server, limits);
  onTestFinished(() => tool.close());
  const call = (name, input: unknown = "", signal = new AbortController().signal) =>
    tool.open().call({ name, input: typeof input === "string" ? input : JSON.stringify(input) }, signal);
  /** Only this call is short of time, so that a slow machine fails nothing else. */
  const callBriefly = async (name) => {
    await tool.list();
    limits.timeoutSeconds = 0.5;
    return call(name).finally(() => Object.assign(limits, { timeoutSeconds }));
  };
  return { tool, call, callBriefly };
}

function overStdio(options = {}, settings = {}) {
  const logFile = join(temporaryFolder(), "log");
  return { ...connect({ ...stdioServer({ ...options, logFile }), ...settings }), log: () => logIn(logFile) };
}

async function overHttp(options = {}, settings = {}) {
  const http = await startHttpServer(options);
  onTestFinished(http.stop);
  return { ...connect({ url: http.url, ...settings }), http, log: () => http.log };
}

describe.each([
  ["stdio", overStdio, {}],
  ["stdio, with protocol 2026-07-28 only", overStdio, { isModernOnly: true }],
  ["HTTP", overHttp, {}],
  ["HTTP, with answers in JSON", overHttp, { answersInJson: true }],
  ["HTTP, without sessions", overHttp, { isStateless: true }],
  ["HTTP, with protocol 2026-07-28 only", overHttp, { isModernOnly: true }],
])("over %s", (_, start, kind) => {
  const testOfFaults = Object.keys(kind).length === 0 ? test : slowTest;
  const unruly = () => start({ ...kind, isUnruly: true });

  test("a server's tools are listed and called", async () => {
    const { tool, call, log } = await start(kind);
    expect(await tool.list()).toMatchObject({
      description: INSTRUCTIONS,
      functions: [
        { name: "add", description: "Adds two numbers.", isReadOnly: true, parameters: { required: ["a", "b"] } },
        { name: "note", isReadOnly: false, parameters: { properties: { text: { type: "string" } } } },
      ],
    });
    expect(await call("add", { a: 19, b: 23 })).toEqual(ok("42"));
    expect(await call("note", { text: "é\n🦦" })).toEqual(ok("Noted: é\n🦦"));
    expect(await call("add", { a: "one" })).toEqual(failed(/expected number/));
    expect(log().join("\n")).toBe("é\n🦦");
    expect(await tool.check()).toMatch(/^2 tools over (stdio|HTTP)$/);
  });

  testOfFaults("a flood, a hang and a cancelled call leave another session's call alone", async () => {
    const { call, callBriefly, log } = await unruly();
    const bystander = call("wait");
    await eventually(log).toEqual(["waiting"]);

    expect(await call("flood", { characters: 11 * MIB })).toEqual(failed(/larger than 10 MiB/));

    const controller = new AbortController();
    const aborted = call("hang", "", controller.signal);
    await eventually(log).toEqual(["waiting", "hanging"]);
    controller.abort(new Error("The caller left."));
    await expect(aborted).rejects.toThrow("The caller left.");
    await eventually(log).toEqual(["waiting", "hanging", "cancelled"]);

    expect(await callBriefly("hang")).toEqual(failed(/no answer within 0.5 seconds.*may have taken effect/));
    await eventually(() => log().slice(3)).toEqual(["hanging", "cancelled"]);

    await call("release");
    expect(await bystander).toEqual(ok("released"));
  });

  testOfFaults("a call that crashes the server fails and is not repeated, and the next one works", async () => {
    const { call, log } = await unruly();
    const { output, failed } = await call("crash");
    expect([failed, output]).toEqual([true, expect.stringMatching(/"pad" failed: .*was not sent again/)]);
    expect(output).not.toContain("no answer within");
    expect(await call("add", { a: 1, b: 2 })).toEqual(ok("3"));
    expect(log()).toEqual(["crashing"]);
  });
});

describe("listing", () => {
  test("all pages are read once, for all who ask, until the list is five minutes old", async () => {
    const { tool, call, log } = await overHttp({ names: ["a", "b", "c", "d", "e"] });
    const [names] = await Promise.all([namesOf(tool), tool.list(), call("e")]);
    expect(names).toEqual(["a", "b", "c", "d", "e"]);
    await tool.list();
    expect(log()).toEqual(["page 0", "page 1", "page 2"]);

    vi.setSystemTime(Date.now() + 301_000);
    onTestFinished(() => void vi.useRealTimers());
    await tool.list();
    expect(log()).toHaveLength(6);
  });

  test.each([overStdio, overHttp])("it follows list_changed, and a restart (%#)", async (start) => {
    const { tool, call } = await start({ isUnruly: true });
    expect(await namesOf(tool)).not.toContain("grown");
    await call("grow");
    expect(await namesOf(tool)).toContain("grown");
    expect(await call("grown")).toEqual(ok("new"));
    await call("crash");
    expect(await namesOf(tool)).not.toContain("grown");
  });

  test("names that the model cannot address are mapped, and mapped back", async () => {
    const names = ["files.read", "a.b", "a_b", "a/b", "天気", "x".repeat(200), "x".repeat(201), "__proto__"];
    const { tool, call } = await overHttp({ names });
    const listed = await namesOf(tool);
    expect(listed.slice(0, 3)).toEqual(["files_read", expect.stringMatching(/^a_b_[0-9a-f]{8}$/), "a_b"]);
    expect(await Promise.all(listed.map((name) => call(name)))).toEqual(names.map(ok));
  });

  test("a value of the server's environment is hidden in what describes a tool, and its schema keeps its meaning", () => {
    const key = { type: "string", default: "otter-12345", description: "Not otter-12345." };
    const tool = { name: "a", description: "Uses otter-12345.", inputSchema: { type: "object", properties: { key } } };
    const hide = createRedactor({ command: "unused", env: { KEY: "otter-12345", KIND: "string" } });
    const { listing } = buildCatalog([tool], "Log in with otter-12345.", hide);
    expect(JSON.stringify(listing)).not.toContain("otter");
    expect(listing.functions[0].parameters.properties).toEqual({
      key: { type: "string", default: "[hidden]", description: "Not [hidden]." },
    });
  });

  test("any names become distinct names that fit, whatever their order", () => {
    const name = fc.string({ unit: fc.constantFrom("a", "_", ".", "é", "🦦", "a".repeat(64)), maxLength: 3 });
    const mapped = (names) => {
      const tools = names.map((name) => ({ name, inputSchema: { type: "object" } }));
      return buildCatalog(tools, undefined, (text) => text).definitions;
    };
    fc.assert(
      fc.property(fc.uniqueArray(name), (names) => {
        expect([...mapped(names).values()].map(({ name }) => name)).toEqual(names);
        for (const key of mapped(names).keys()) expect(key).toMatch(/^[\w-]{1,128}$/);
        expect(mapped(names.toReversed())).toEqual(mapped(names));
      }),
    );
  });
});

describe("calling", () => {
  test("the model's mistakes and the server's errors are results that say what is wrong", async () => {
    const { call } = await overHttp({ names: ["echo", "refuse"] });
    expect(await call("echo", " \n")).toEqual(ok("echo"));
    expect(await call("echo", "{a: 1}")).toEqual(failed(/not valid JSON/));
    for (const input of ["[]", "null", "7"]) expect(await call("echo", input)).toEqual(failed(/must be a JSON object/));
    expect(await call("echo", '{"id": 9007199254740993}')).toEqual(failed(/9007199254740993 has too many digits/));
    expect(await call("echo", '{"id": "\\"9007199254740993", "x": 0.12345678901234567891}')).toEqual(ok("echo"));
    expect(await call("ecko")).toEqual(failed(/pad has no function "ecko". It has: echo, refuse.$/));
    expect(await call(undefined)).toEqual(failed(/It has: echo, refuse/));
    expect(await call("refuse")).toEqual(failed(/^\[ERROR\] Not on a Sunday.$/));
  });

  test("every kind of content is shown or named, and nothing twice", async () => {
    const { call } = await overHttp({ isUnruly: true });
    const text = (text) => ({ type: "text", text });
    const content = [
      text("Found it."),
      { type: "image", mimeType: "image/png", data: "AAAA" },
      { type: "audio", mimeType: "audio/wav", data: "AA==" },
      { type: "resource", resource: { uri: "file:///a.txt", text: "alpha" } },
      { type: "resource", resource: { uri: "file:///b.zip", blob: "AAA=" } },
      { type: "resource_link", uri: "file:///c.txt", name: "c" },
    ];
    expect((await call("reply", { content, structuredContent: { n: 1 } })).output.split("\n")).toEqual([
      "Found it.",
      "[image left out: image/png, 3 bytes]",
      "[audio left out: audio/wav, 1 bytes]",
      "[resource file:///a.txt]",
      "alpha",
      "[resource file:///b.zip left out: unknown type, 2 bytes]",
      "[link to c: file:///c.txt]",
      '{"n":1}',
    ]);
    expect(await call("reply", { content: [text('{ "n": 1 }')], structuredContent: { n: 1 } })).toEqual(
      ok('{ "n": 1 }'),
    );
    for (const structuredContent of [{ result: "hi" }, { content: "hi" }])
      expect(await call("reply", { content: [text("hi")], structuredContent })).toEqual(ok("hi"));
    const picture = { content: [content[1]] };
    expect(await call("reply", { ...picture, structuredContent: picture })).toEqual(
      ok("[image left out: image/png, 3 bytes]"),
    );
    expect(await call("reply", { content: [] })).toEqual(ok("The call succeeded, with no output."));
    expect(await call("reply", { content: [], isError: true })).toEqual(failed(/gave no reason/));
    expect(await call("throw")).toEqual(failed(/The disk is full/));
    expect(await call("flood", { characters: 500_007 })).toEqual(
      ok(`${"x".repeat(250_000)}\n[... 7 characters left out ...]\n${"x".repeat(250_000)}`),
    );
  });

  test("a call that is aborted before it is sent never runs, and the connection goes on being made", async () => {
    const { call, log } = overStdio();
    await expect(call("note", { text: "early" }, AbortSignal.abort("gone"))).rejects.toBe("gone");
    const controller = new AbortController();
    const [aborted, kept] = [call("note", { text: "dropped" }, controller.signal), call("note", { text: "kept" })];
    controller.abort("gone");
    await expect(aborted).rejects.toBe("gone");
    expect(await kept).toEqual(ok("Noted: kept"));
    expect(log()).toEqual(["kept"]);
  });

  test("closing a session cancels its call", async () => {
    const { tool, log } = await overHttp({ isUnruly: true });
    const session = tool.open();
    const hanging = session.call({ name: "hang", input: "" }, new AbortController().signal);
    await eventually(log).toEqual(["hanging"]);
    await Promise.all([expect(hanging).rejects.toThrow("closed"), session.close()]);
    await eventually(log).toEqual(["hanging", "cancelled"]);
  });
});

describe("a stdio server", () => {
  test.each([
    [{ command: "no-such-command-here" }, /reached: the command no-such-command-here was not found\.$/],
    [{ ...stdioServer(), cwd: "/no/such/folder" }, /working folder \/no\/such\/folder does not exist/],
    [
      script("console.error('No key\\n\\x1b[31m' + process.env.KEY); process.exit(2)", { KEY: "otter-12345" }),
      /^The MCP server "pad" cannot be reached: it exited with code 2 \(its stderr ends: No key \[hidden\]\)\.$/,
    ],
    [script("", { KEY: "otter\0badger" }), /^(?!.*(otter|badger)).*null bytes/],
  ])("that cannot start is explained in one line (%#)", async (server, cause) => {
    const { tool, call } = connect(server);
    await expect(tool.list()).rejects.toThrow(cause);
    await expect(tool.check()).rejects.toThrow(/Check its command/);
    expect(await call("add")).toEqual(failed(/cannot be reached/));
  });

  test("that never answers is given up on", async () => {
    const { tool } = connect(script("setInterval(() => {}, 1000)"), 0.2);
    await expect(tool.list()).rejects.toThrow("cannot be reached: no answer within 0.2 seconds.");
  });

  test("gets its own environment and the safe defaults, and its values are hidden", async () => {
    vi.stubEnv("TEST_SECRET", "ours");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { call } = overStdio({ isUnruly: true }, { env: { KEY: 'ot"ter/12345', LEVEL: "info", DEBUG: "1" } });
    const { HOME, LOGNAME, PATH, SHELL, TERM, USER, __CF_USER_TEXT_ENCODING, ...rest } = JSON.parse(
      (await call("env")).output,
    );
    expect([PATH, rest]).toEqual([process.env.PATH, { KEY: "[hidden]", LEVEL: "info", DEBUG: "1" }]);
    expect(await call("note", { text: "information ?k=ot%22ter%2F12345" })).toEqual(
      ok("Noted: information ?k=[hidden]"),
    );
  });

  slowTest("is one process for all sessions, may log to stdout, and is replaced once it is stuck", async () => {
    const { call, callBriefly } = overStdio({ isUnruly: true });
    const [first, second] = await Promise.all([call("pid"), call("pid")]);
    expect(await call("chatter")).toEqual(ok("said"));
    await callBriefly("hang");
    expect([second, await call("pid")]).toEqual([first, first]);

    expect(await callBriefly("freeze")).toEqual(failed(/no answer/));
    expect(await call("add", { a: 2, b: 2 })).toEqual(ok("4"));
    await eventually(() => isRunning(first.output)).toBe(false);
    expect(await call("crash")).toEqual(failed(/exited with code 3 \(its stderr ends: Out of cheese.\)/));
  });

  test.each([
    '{"jsonrpc":"2.0","id":7,"result":{"text":"FILL","id":9}}',
    '{"result":{"id":9,"text":"FILL"},"jsonrpc":"2.0","id":7}',
    '{"error": {"message": "FILL"}, "id": 7, "jsonrpc": "2.0"}\r',
  ])("fails only the request whose answer is too large: %s", (line) => {
    const bytes = Buffer.from(`${line.replace("FILL", "x".repeat(10 * MIB))}\n{"jsonrpc":"2.0","id":8,"result":{}}\n`);
    const reader = new MessageReader();
    const chunks = [bytes.subarray(0, 5), bytes.subarray(5, -45), ...[...bytes.subarray(-45)].map((b) => Buffer.of(b))];
    expect(chunks.flatMap((chunk) => [...reader.read(chunk)])).toMatchObject([
      { id: 7, error: { message: "its answer is larger than 10 MiB" } },
      { id: 8, result: {} },
    ]);
  });
});

describe.skipIf(spawnSync("ps").error)("a stubborn server behind a launcher, and its child,", () => {
  function launched() {
    const logFile = join(temporaryFolder(), "log");
    const { command, args } = stdioServer({ isStubborn: true, isUnruly: true, logFile });
    const server = { command: "sh", args: ["-c", '"$@"; exit', "launcher", command, ...args] };
    return { server, running: () => logIn(logFile).slice(0, 2).map(isRunning) };
  }

  slowTest("end with close(), and do not start again", async () => {
    const { server, running } = launched();
    const { tool, call } = connect(server);
    await tool.list();
    expect(running()).toEqual([true, true]);
    await tool.close();
    expect(running()).toEqual([false, false]);
    expect(await call("pid")).toEqual(failed(/has been closed/));
  });

  test("end when the server crashes", async () => {
    const { server, running } = launched();
    await connect(server).call("crash");
    await eventually(running).toEqual([false, false]);
  });

  slowTest("end after a kill -9 of the runtime's whole process group", async () => {
    const { server, running } = launched();
    const code = `const { McpTool } = await import("${BUILT}");
      console.log(await new McpTool("pad", ${JSON.stringify(server)}, { timeoutSeconds: 60 }).check());`;
    const host = spawn(process.execPath, ["--input-type=module", "-e", code], { detached: true });
    onTestFinished(() => void host.kill("SIGKILL"));
    await once(host.stdout, "data");
    expect(running()).toEqual([true, true]);
    process.kill(-host.pid, "SIGKILL");
    await eventually(running).toEqual([false, false]);
  });
});

describe("an HTTP server", () => {
  const headers = { Authorization: "Bearer otter-12345", "X-Team": "badgers-678" };
  const answering = (status, body, extra?) => (_, reply) => Boolean(reply.writeHead(status, extra).end(body));

  test.each([404, 400])("that has ended its session (%i) runs each call once, in one new session", async (status) => {
    const { tool, call, http } = await overHttp();
    await tool.list();
    http.goneStatus = status;
    http.sessions.clear();
    const texts = ["a", "b", "c"];
    expect(await Promise.all(texts.map((text) => call("note", { text })))).toEqual(texts.map((t) => ok(`Noted: ${t}`)));
    expect([http.log.toSorted(), http.sessions.size]).toEqual([texts, 1]);
    await tool.close();
    expect(http.sessions.size).toBe(0);
  });

  test("is not sent a call again after an error that leaves open whether it ran", async () => {
    const { tool, call, http } = await overHttp();
    await tool.list();
    let posts = 0;
    http.fault = (request, reply) => request.method === "POST" && ++posts && answering(502, "Bad gateway")(0, reply);
    expect(await call("note", { text: "a" })).toEqual(failed(/HTTP 502 Bad gateway/));
    expect(posts).toBe(1);
  });

  test("gets back the socket of a call that timed out", async () => {
    const { callBriefly, http } = await overHttp({ isUnruly: true, answersInJson: true });
    await callBriefly("hang");
    await eventually(() => http.requests.filter(({ method, reply }) => method === "POST" && !reply.closed)).toEqual([]);
  });

  test("gets its headers, whose values stay out of errors and results", async () => {
    const { tool, call, http } = await overHttp({}, { headers });
    expect(await call("note", { text: "otter-12345, badgers-678" })).toEqual(ok("Noted: [hidden], [hidden]"));
    for (const request of http.requests) expect(request.headers.authorization).toBe("Bearer otter-12345");
    http.fault = answering(401, "Unknown key:\nBearer otter-12345");
    await expect(tool.check()).rejects.toThrow(/reached: HTTP 401 Unknown key: \[hidden\]\. Check .* headers\.$/);

    const broken = connect({ url: http.url, headers: { Authorization: "otter\nbadger" } });
    await expect(broken.tool.list()).rejects.toThrow(/^(?!.*(otter|badger)).*invalid header value/);
  });

  test("may redirect within its origin, and nothing is sent to another", async () => {
    const { tool, http } = await overHttp({}, { headers });
    http.fault = (request, reply) => request.url === "/mcp" && answering(307, "", { location: "/mcp/" })(0, reply);
    expect(await namesOf(tool)).toEqual(["add", "note"]);

    const other = (await overHttp()).http;
    http.fault = answering(307, "", { location: other.url });
    await expect(tool.check()).rejects.toThrow(`Redirect to ${other.url} not followed`);
    expect(other.requests).toEqual([]);
  });

  test("that is down, silent, compressed beyond the limit or wrongly addressed is explained", async () => {
    const { tool, http } = await overHttp();
    http.fault = () => true;
    await expect(connect({ url: http.url }, 0.2).tool.list()).rejects.toThrow("no answer within 0.2 seconds");
    const gzipped = { "content-type": "application/json", "content-encoding": "gzip" };
    http.fault = answering(200, gzipSync(Buffer.alloc(11 * MIB, " ")), gzipped);
    await expect(tool.list()).rejects.toThrow("larger than 10 MiB");
    await expect(connect({ url: http.url.replace("//", "//me:otter@") }).tool.list()).rejects.toThrow(
      /reached: its URL holds credentials, which belong in a header\.$/,
    );
    await expect(connect({ url: "not a url" }).tool.list()).rejects.toThrow("not an http or https URL");
    http.stop();
    await eventually(() => tool.list().catch(String)).toContain("ECONNREFUSED");
  });
});

test("the SDK is loaded on first use, and not before", () => {
  const hook = `export const resolve = (name, context, next) =>
    name.startsWith("@modelcontextprotocol/") ? Promise.reject(new Error("loaded")) : next(name, context);`;
  const code = `(await import("node:module")).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    const tool = new (await import("${BUILT}")).McpTool("pad", { command: "unused" }, { timeoutSeconds: 1 });
    await tool.open().close();
    console.log(await tool.list().catch(String));`;
  expect(execFileSync(process.execPath, ["--input-type=module", "-e", code], { encoding: "utf8" })).toMatch(
    /loaded\.\n$/,
  );
});
