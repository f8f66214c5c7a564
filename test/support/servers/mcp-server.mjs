// A real MCP server. Tests import `stdioServer` or `startHttpServer`; run as a program, it serves stdio.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { createMcpHandler, McpServer, ProtocolError, Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const SCRIPT = fileURLToPath(import.meta.url);
const INFO = { name: "notebook", version: "1.0.0" };
export const INSTRUCTIONS = "Adds numbers and keeps notes.";

const says = (text) => ({ content: [{ type: "text", text: String(text) }] });

/** `add` and `note`. Each note is passed to `log`. */
function basic({ log }) {
  const server = new McpServer(INFO, { instructions: INSTRUCTIONS });
  const add = { description: "Adds two numbers.", inputSchema: z.object({ a: z.number(), b: z.number() }) };
  server.registerTool("add", { ...add, annotations: { readOnlyHint: true } }, ({ a, b }) => says(a + b));
  server.registerTool("note", { description: "Keeps a note.", inputSchema: z.object({ text: z.string() }) }, (note) => {
    log(note.text);
    return says(`Noted: ${note.text}`);
  });
  return server;
}

/** The basic tools, and one for each way to misbehave. */
function unruly({ log, crash, gate }) {
  const server = basic({ log });
  const tools = {
    reply: (result) => result,
    throw: () => Promise.reject(new Error("The disk is full.")),
    meta: (_, { mcpReq }) => says(JSON.stringify(mcpReq._meta)),
    pid: () => says(process.pid),
    env: () => says(JSON.stringify(process.env)),
    flood: ({ characters }) => says("x".repeat(characters)),
    wait: () => {
      log("waiting");
      return gate.opened.then(() => says("released"));
    },
    release: () => {
      gate.open();
      return says("opened");
    },
    hang: async (_, { mcpReq }) => {
      log("hanging");
      if (!mcpReq.signal.aborted) await once(mcpReq.signal, "abort");
      log("cancelled");
      return says("too late");
    },
    freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    crash: () => {
      log("crashing");
      return crash();
    },
    chatter: () => {
      process.stdout.write('Listening...\n{"level":30}\n{"jsonrpc":\n');
      return says("said");
    },
    grow: async (_, { mcpReq }) => {
      server.registerTool("grown", {}, () => says("new"));
      // On the call's own stream, the news is sure to come before the result.
      await mcpReq.notify({ method: "notifications/tools/list_changed" });
      return says("grew");
    },
  };
  for (const [name, run] of Object.entries(tools)) server.registerTool(name, { inputSchema: z.looseObject({}) }, run);
  return server;
}

/** Lists `names` two to a page. Each answers with its name, but `refuse` with a protocol error. */
function paged({ log, names }) {
  const server = new Server(INFO, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", ({ params }) => {
    const start = Number(params?.cursor ?? 0);
    log(`page ${start / 2}`);
    const tools = names.slice(start, start + 2).map((name) => ({ name, inputSchema: { type: "object" } }));
    return { tools, nextCursor: start + 2 < names.length ? String(start + 2) : undefined };
  });
  server.setRequestHandler("tools/call", ({ params }) => {
    if (params.name === "refuse") throw new ProtocolError(-32602, "Not on a Sunday.");
    return says(params.name);
  });
  return server;
}

function factoryOf(options) {
  const gate = {};
  gate.opened = new Promise((resolve) => Object.assign(gate, { open: resolve }));
  return () => (options.names ? paged : options.isUnruly ? unruly : basic)({ ...options, gate });
}

/**
 * The settings of a stdio server. Options: `logFile` (read it with `logIn`), `isUnruly`, `names`, `isModernOnly`, and
 * `isStubborn`: it ignores SIGTERM and the end of its input, starts a child that does too, and logs both pids.
 */
export const stdioServer = (options = {}) => ({
  command: process.execPath,
  args: [SCRIPT, "--options", JSON.stringify(options)],
});

export const logIn = (file) => (existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : []);

/**
 * A server on loopback, until `stop()`. Options: `isUnruly`, `names`, `isModernOnly`, `isStateless`, `answersInJson`.
 * `fault(request, reply)` may answer in its own way, and returns true if it did.
 */
export async function startHttpServer(options = {}) {
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = await import("@modelcontextprotocol/node");
  const state = { log: [], requests: [], sessions: new Map(), goneStatus: 404, fault: () => false };
  const crash = () => {
    state.sessions.clear();
    // After the stream's headers have gone out.
    return new Promise(() => setImmediate(() => http.closeAllConnections()));
  };
  const factory = factoryOf({ ...options, crash, log: (line) => state.log.push(line) });
  const stateless = toNodeHandler(createMcpHandler(factory, { legacy: options.isModernOnly ? "reject" : "stateless" }));
  const openSession = async () => {
    const transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: options.answersInJson,
      onsessioninitialized: (id) => state.sessions.set(id, transport),
      onsessionclosed: (id) => state.sessions.delete(id),
    });
    await factory().connect(transport);
    return transport;
  };
  const http = createServer(async (request, reply) => {
    state.requests.push({ method: request.method, headers: request.headers, reply });
    if (state.fault(request, reply)) return;
    if (options.isModernOnly || options.isStateless) return stateless(request, reply);
    const id = request.headers["mcp-session-id"];
    const transport = id ? state.sessions.get(id) : await openSession();
    return transport ? transport.handleRequest(request, reply) : reply.writeHead(state.goneStatus).end("No session.");
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    http.close();
    http.closeAllConnections();
  };
  return Object.assign(state, { url: `http://127.0.0.1:${http.address().port}/mcp`, stop });
}

if (process.argv[1] === SCRIPT) {
  const options = JSON.parse(parseArgs({ options: { options: { type: "string", default: "{}" } } }).values.options);
  const log = (line) => options.logFile && appendFileSync(options.logFile, `${line}\n`);
  const crash = () => new Promise(() => process.stderr.write("Out of cheese.\n", () => process.exit(3)));
  if (options.isStubborn) {
    process.on("SIGTERM", () => undefined);
    setInterval(() => undefined, 1000);
    log(process.pid);
    log(spawn("sh", ["-c", "trap '' TERM; exec sleep 600"], { stdio: "ignore" }).pid);
  }
  serveStdio(factoryOf({ ...options, log, crash }), { legacy: options.isModernOnly ? "reject" : "serve" });
}
