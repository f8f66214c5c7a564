/** Each set of exact versions is fetched once, into a folder of its own. */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import envPaths from "env-paths";

function installOnce(name, install) {
  const folder = join(envPaths("harmony-runtime-ci", { suffix: "" }).cache, "clients", name);
  const mark = join(folder, ".installed");
  if (!existsSync(mark)) {
    console.error(`Installing into ${folder}`);
    mkdirSync(folder, { recursive: true });
    install(folder, (program, ...args) => execFileSync(program, args, { cwd: folder, stdio: ["ignore", 2, 2] }));
    writeFileSync(mark, "");
  }
  return folder;
}

// Neither runs an install script, which would be the client's code with the network in reach.

export const installNpm = (npmPackage) =>
  installOnce(npmPackage.slice(1).replace(/[^\w.]+/g, "-"), (folder, run) =>
    run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", npmPackage),
  );

export const installPython = (requirements) =>
  installOnce(`python-${hash("sha256", readFileSync(requirements)).slice(0, 12)}`, (folder, run) => {
    run("python3", "-m", "venv", folder);
    const flags = ["--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary", ":all:"];
    run(join(folder, "bin", "pip"), "install", ...flags, "--requirement", requirements);
  });
