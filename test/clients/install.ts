import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import envPaths from "env-paths";

/** The `node_modules` of a cache folder that holds these exact packages. They are fetched the first time. */
export function installed(packages) {
  const name = packages.join("+").replace(/[^\w.+-]+/g, "-");
  const folder = join(envPaths("harmony-runtime", { suffix: "" }).cache, "clients", name.replace(/^-/, ""));
  const mark = join(folder, ".installed");
  if (!existsSync(mark)) {
    console.error(`Installing ${packages.join(" and ")} into ${folder}`);
    mkdirSync(folder, { recursive: true });
    // An install script would be the client's code, run with the network in reach.
    const flags = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["install", ...flags, ...packages], { cwd: folder, stdio: ["ignore", 2, 2] });
    writeFileSync(mark, "");
  }
  return join(folder, "node_modules");
}
