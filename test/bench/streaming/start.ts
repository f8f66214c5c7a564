import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { packagePath } from "../../../src/package-path.ts";

/** Bundles only what is under test/. The product is imported from dist/, as it is shipped. */
const builtProduct = {
  name: "built product",
  setup: (bundler) =>
    bundler.onResolve({ filter: /./ }, ({ path, resolveDir, kind }) => {
      if (kind === "entry-point") return undefined;
      if (!path.startsWith(".")) return { external: true, path: import.meta.resolve(path) };
      const file = relative(packagePath("."), resolve(resolveDir, path));
      if (file.startsWith("test")) return undefined;
      return { external: true, path: pathToFileURL(packagePath(join("dist", file.replace(/\.ts$/, ".js")))).href };
    }),
};

/** Starts a server of this folder in a process of its own. That is plain Node: tsx would add a thread to its memory. */
export async function startServer(name) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-bench-"));
  const [script, logPath] = [join(folder, "server.mjs"), join(folder, "log")];
  const entryPoints = [packagePath(`test/bench/streaming/${name}.ts`)];
  await build({ entryPoints, outfile: script, bundle: true, format: "esm", platform: "node", plugins: [builtProduct] });
  const log = openSync(logPath, "w");
  const child = fork(script, { cwd: folder, execArgv: [], stdio: ["ignore", "inherit", log, "ipc"] });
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
