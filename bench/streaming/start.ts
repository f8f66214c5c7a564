import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundle } from "../../test/support/bundle.ts";

/** Starts a server of this folder in a process of its own. */
export async function startServer(name, variables = {}) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-bench-"));
  const [script, logPath] = [join(folder, "server.mjs"), join(folder, "log")];
  await bundle(`bench/streaming/${name}.ts`, script);
  const log = openSync(logPath, "w");
  const env = { ...process.env, ...variables };
  const child = fork(script, { cwd: folder, env, execArgv: [], stdio: ["ignore", "inherit", log, "ipc"] });
  closeSync(log);

  const exited = once(child, "exit");
  const died = exited.then(() => {
    throw new Error(`${name} ended. Its log ends with:\n${readFileSync(logPath, "utf8").slice(-2000)}`);
  });
  const reply = async () => (await Promise.race([once(child, "message"), died]))[0][0];
  return {
    url: await reply(),
    ask(command, argument) {
      child.send([command, argument]);
      return reply();
    },
    async close() {
      child.kill();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
