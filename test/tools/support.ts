import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { isSubpath } from "../../tools/sandbox/reply.ts";
import { temporaryFolder } from "../support/files.ts";

const succeeds = (command, ...args) => spawnSync(command, args).status === 0;

/** The one that the system's packages are installed for. */
export const SYSTEM_PYTHON = "/usr/bin/python3";
const isRequired = Boolean(process.env.TEST_SANDBOXES);
export const hasBubblewrap =
  isRequired || succeeds("bwrap", "--unshare-all", "--size", "4096", "--tmpfs", "/a", "--ro-bind", "/", "/", "true");
export const hasNative = isRequired || (hasBubblewrap && succeeds(SYSTEM_PYTHON, "-c", ""));
const FIND_PACKAGES =
  "from importlib.util import find_spec; assert all(map(find_spec, ['numpy', 'pandas', 'matplotlib', 'sympy']))";
export const hasPackages = isRequired || (hasNative && succeeds(SYSTEM_PYTHON, "-c", FIND_PACKAGES));

export const LIMITS = { timeoutSeconds: 60, memoryMb: 128, outputCharacters: 1000, sandboxes: 2, waitSeconds: 600 };
export const PYTHON = {
  ...LIMITS,
  executable: SYSTEM_PYTHON,
  diskMb: 48,
  processes: 8,
  warm: 1,
  // Each test file has its own.
  get packagesDir() {
    return process.env.RUNTIME_PYTHON_PACKAGES_DIR;
  },
};

export function closedAfterTest(tool) {
  onTestFinished(() => tool.close());
  return tool;
}

const asNewInput = ({ name, bytes }) => ({ name, identity: randomUUID(), read: async () => bytes });

export function notebook(tool, callOf = (input) => ({ input })) {
  const session = closedAfterTest(tool.open());
  // As in a conversation, each call comes with the files of the earlier ones too.
  const given = new Map();
  const run = (code, { files = [], signal = new AbortController().signal } = {}) => {
    const all = new Map([...given, ...files.map((it) => [it.name, asNewInput(it)])]);
    for (const [name, input] of all) if (isSubpath(name)) given.set(name, input);
    return session.call({ ...callOf(code), files: [...all.values()] }, signal);
  };
  return { session, run, output: async (code, options) => (await run(code, options)).output };
}

export const file = (name, text) => ({ name, bytes: new TextEncoder().encode(text) });

/** What a sandbox must not reach, all of it the test's own: a file that anyone may read, a variable and a server. */
export async function outside() {
  const folder = temporaryFolder();
  const [secret, planted] = [join(folder, "secret.json"), join(folder, "planted")];
  writeFileSync(secret, '"otter"');
  spawnSync("chmod", ["-R", "a+rwX", folder]);
  let connections = 0;
  const server = createServer((_, reply) => reply.end("otter")).on("connection", () => connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return { secret, planted, port: server.address().port, connections: () => connections };
}

/** Every living process, from Linux's own list. */
export function processes() {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const [state, parent] = readFileSync(`/proc/${Number(pid)}/stat`, "utf8")
        .split(") ")
        .at(-1)
        .split(" ");
      return state === "Z" ? [] : [{ pid: Number(pid), parent: Number(parent), state }];
    } catch {
      return [];
    }
  });
}

export const processesBelow = (pid, all = processes()) =>
  all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...processesBelow(child.pid, all)]);
