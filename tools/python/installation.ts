/** Which parts of the machine a Python needs, be it the system's, or one of pyenv, uv, conda or a venv. */
import { execFile } from "node:child_process";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import type { Layout } from "../sandbox/mounts.ts";

export interface Installation extends Layout {
  readonly executable: string;
  /** Where `pip install --user` puts packages. */
  readonly userBase: string;
}

const TIMEOUT_MS: number = 20_000;
const REMEDY: string = "Install Python 3.8 or later, or set python.executable to one.";

/** It runs outside the sandbox, with `-I`, so that no module is taken from the working folder. */
const QUESTION: string = `
import json, site, sys
if sys.version_info < (3, 8): sys.exit("it is Python %d.%d" % sys.version_info[:2])
print(json.dumps({
    "executable": sys.executable, "prefix": sys.prefix, "bases": [sys.base_prefix, sys.base_exec_prefix],
    "packages": site.getsitepackages(), "userBase": site.getuserbase(), "userPackages": site.getusersitepackages(),
}))`;
const ANSWER = z.object({
  executable: z.string(),
  prefix: z.string(),
  bases: z.array(z.string()),
  packages: z.array(z.string()),
  userBase: z.string(),
  userPackages: z.string(),
});

/** A prefix is never bound whole, since it may be a home folder, `~/.local` or a project. */
const PARTS_OF_A_BASE: readonly string[] = ["lib", "lib64", "share/zoneinfo"];
/** Debian keeps matplotlib's defaults here. */
const SETTINGS_OF_PACKAGES: readonly string[] = ["/etc/matplotlibrc", "/etc/fonts"];

async function ask(command: string, signal: AbortSignal): Promise<z.infer<typeof ANSWER>> {
  try {
    const { stdout } = await promisify(execFile)(command, ["-I", "-c", QUESTION], { signal, timeout: TIMEOUT_MS });
    return ANSWER.parse(JSON.parse(stdout.trim().split("\n").at(-1) ?? ""));
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    const cause = code === "ENOENT" ? "it was not found" : stderr?.trim().split("\n").at(-1) || "it did not answer";
    throw new Error(`${command} cannot be used (${cause}). ${REMEDY}`);
  }
}

export async function findInstallation(command: string, signal: AbortSignal): Promise<Installation> {
  const { executable, prefix, bases, packages, userBase, userPackages } = await ask(command, signal);
  const binary = realpathSync(executable);
  const isVenv = !bases.includes(prefix);
  // A path file can add any folder to sys.path, and an editable install adds a project. Those stay out.
  const paths = [
    ...[...bases, ...bases.map((base) => realpathSync(base))].flatMap((base) =>
      PARTS_OF_A_BASE.map((part) => join(base, part)),
    ),
    ...packages,
    ...(isVenv ? [join(prefix, "pyvenv.cfg")] : [userPackages]),
    binary,
    ...SETTINGS_OF_PACKAGES,
  ];
  return {
    executable,
    userBase,
    readable: Object.fromEntries(paths.map((path) => [path, path])),
    links: binary === executable ? {} : { [executable]: binary },
  };
}
