import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { packagePath } from "../../src/package-path.ts";

const MAIN = packagePath("dist/src/cli/main.js");
const PROBE = pathToFileURL(packagePath("bench/neighbours/probe.mjs")).href;
export const HEAP_MB = 1024;

/** `runtime serve --model demo` on its default settings, with a capped heap and these keys. */
export async function startDemo(keyNames) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-bench-"));
  const options = { cwd: folder, env: { ...process.env, RUNTIME_DATA_DIR: join(folder, "data") } };
  const createKey = (name) =>
    JSON.parse(execFileSync(process.execPath, [MAIN, "keys", "create", name, "--json"], options)).secret;
  const secrets = Object.fromEntries(keyNames.map((name) => [name, createKey(name)]));

  const logPath = join(folder, "log");
  const log = openSync(logPath, "w");
  const child = fork(MAIN, ["serve", "--model", "demo", "--device", "cpu", "--port", "0", "--json"], {
    ...options,
    execArgv: [`--max-old-space-size=${HEAP_MB}`, "--import", PROBE],
    stdio: ["ignore", "pipe", log, "ipc"],
  });
  closeSync(log);
  const exited = once(child, "exit");
  const died = exited.then(() => {
    throw new Error(`The server died. Its log ends with:\n${readFileSync(logPath, "utf8").slice(-3000)}`);
  });
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), died]);

  return {
    url: JSON.parse(line).url,
    secrets,
    died,
    /** The longest turn of its event loop and its largest heap, since the last call. */
    async readProbe() {
      child.send("read");
      return (await Promise.race([once(child, "message"), died]))[0];
    },
    async close() {
      // The probe then stops the server. Its channel would otherwise keep the process alive.
      if (child.connected) child.disconnect();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
