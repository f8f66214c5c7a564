/** The tools as they are shipped, in a server of their own that is then killed. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { globSync } from "tinyglobby";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { isSlowTier } from "../support/slow.ts";
import { hasBubblewrap, hasNative, PYTHON, processes, processesBelow } from "./support.ts";

const DEPENDENCIES =
  "zod p-queue p-timeout eventemitter3 vm2 acorn acorn-walk object-inspect pyodide deno @deno @renovatebot";
const ORDINARY_USER = { uid: 61234, gid: 61234 };
const USERS = [["this user", {}], ...(process.getuid?.() === 0 ? [["an ordinary user", ORDINARY_USER]] : [])];

const SERVER = `
const [kind, settings, ...calls] = JSON.parse(process.argv[1]);
const path = kind === "javascript" ? "javascript/javascript-tool.js" : "python/python-tool.js";
const [Tool] = Object.values(await import("./node_modules/harmony-runtime/dist/tools/" + path));
const tool = new Tool({ ...settings, sandbox: kind });
const [resting, busy] = [tool.open(), tool.open()];
const call = (session, input) => session.call({ input }, new AbortController().signal);
const outputs = [await call(resting, calls[0]), await call(busy, calls[0])].map(({ output }) => output);
resting.rest();
call(busy, calls[1]);
setTimeout(() => console.log(JSON.stringify(outputs)));`;

const DAEMON = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)\n";
const CELLS = {
  native: [`${DAEMON}6 * 7`, "while True: pass"],
  embedded: ["6 * 7", "while True: pass"],
  javascript: ["6 * 7", "for (;;);"].map((code) => JSON.stringify({ code })),
};

describe.runIf(process.platform === "linux")("an installed package", () => {
  let project: string;
  beforeAll(() => {
    project = mkdtempSync(join(tmpdir(), "harmony-runtime-"));
    chmodSync(project, 0o755);
    const shipped = globSync(JSON.parse(readFileSync("package.json", "utf8")).files);
    for (const path of ["package.json", ...shipped.filter((path) => path.includes("tools/"))])
      cpSync(path, join(project, "node_modules/harmony-runtime", path));
    for (const name of DEPENDENCIES.split(" "))
      cpSync(join("node_modules", name), join(project, "node_modules", name), { recursive: true });
    // The test's own Node may be where another user cannot reach it.
    cpSync(process.execPath, join(project, "bin/node"));
    execFileSync("chmod", ["-R", "a+rX", project]);
  });
  afterAll(() => rmSync(project, { recursive: true }));

  for (const [kind, isHere] of Object.entries({
    native: hasNative,
    embedded: isSlowTier,
    javascript: isSlowTier && hasBubblewrap,
  }))
    test.runIf(isHere).each(USERS)(`${kind} works for %s, and no process outlives kill -9`, async (_, user) => {
      const args = ["--input-type=module", "-e", SERVER, JSON.stringify([kind, PYTHON, ...CELLS[kind]])];
      const options = { ...user, cwd: project, env: { PATH: process.env.PATH }, stdio: ["ignore", "pipe", "inherit"] };
      const server = spawn(join(project, "bin/node"), args, options);
      onTestFinished(() => server.kill("SIGKILL"));
      const [line] = await Promise.race([once(createInterface(server.stdout), "line"), once(server, "exit")]);
      expect(line).toBe('["42","42"]');

      const started = processesBelow(server.pid).map(({ pid }) => pid);
      expect(started.length).toBeGreaterThanOrEqual(2);
      server.kill("SIGKILL");
      await expect.poll(() => processes().filter(({ pid }) => started.includes(pid)), { timeout: 30_000 }).toEqual([]);
    });
});
