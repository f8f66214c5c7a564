/** Which parts of the machine a Python needs, be it the system's, or one of pyenv, uv, conda or a venv. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import type { Layout } from "../sandbox/mounts.ts";
import type { Python } from "./packages/packages.ts";

export interface Installation extends Layout {
  readonly executable: string;
  readonly python: Python;
  /** Where `pip install --user` puts packages. */
  readonly userBase: string;
}

const TIMEOUT_MS: number = 20_000;
const REMEDY: string = "Install Python 3.8 or later, or set python.executable to one.";

/** It runs outside the sandbox, with `-I`, so that no module is taken from the working folder. */
const PROBE_SCRIPT: string = `
import json, os, platform, site, sys
if sys.version_info < (3, 8): sys.exit("it is Python %d.%d" % sys.version_info[:2])
version = "%d.%d.%d" % sys.version_info[:3]
library, library_version = platform.libc_ver()
binary = {"abi": "cp%d%d%s" % (*sys.version_info[:2], sys.abiflags), "machine": platform.machine(), "glibc": library_version}
print(json.dumps({
    "version": version, "binary": binary if sys.implementation.name == "cpython" and library == "glibc" else None,
    "markers": {
        "python_version": "%d.%d" % sys.version_info[:2], "python_full_version": version, "implementation_version": version,
        "implementation_name": sys.implementation.name, "platform_python_implementation": platform.python_implementation(),
        "os_name": os.name, "sys_platform": sys.platform, "platform_system": platform.system(), "platform_machine": platform.machine(),
    },
    "executable": sys.executable, "prefix": sys.prefix, "bases": [sys.base_prefix, sys.base_exec_prefix],
    "packages": site.getsitepackages(), "userBase": site.getuserbase(), "userPackages": site.getusersitepackages(),
}))`;
const PROBE = z.object({
  version: z.string(),
  binary: z.object({ abi: z.string(), machine: z.string(), glibc: z.string() }).nullable(),
  markers: z.record(z.string(), z.string()),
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

async function probePython(command: string, signal: AbortSignal): Promise<z.infer<typeof PROBE>> {
  try {
    const { stdout } = await promisify(execFile)(command, ["-I", "-c", PROBE_SCRIPT], { signal, timeout: TIMEOUT_MS });
    return PROBE.parse(JSON.parse(stdout.trim().split("\n").at(-1) ?? ""));
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    const cause = code === "ENOENT" ? "it was not found" : stderr?.trim().split("\n").at(-1) || "it did not answer";
    throw new Error(`${command} cannot be used (${cause}). ${REMEDY}`);
  }
}

function describePython({ version, binary, markers, prefix }: z.infer<typeof PROBE>, siteFolders: string[]): Python {
  // Two of one version may have different packages of their own, which the added ones rely on.
  const id = `${binary?.abi ?? markers.python_version}-${createHash("sha256").update(prefix).digest("hex").slice(0, 8)}`;
  return { id, version, binary: binary ?? undefined, markers, siteFolders };
}

export async function findInstallation(command: string, signal: AbortSignal): Promise<Installation> {
  const answer = await probePython(command, signal);
  const { executable, prefix, bases, packages, userBase, userPackages } = answer;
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
    python: describePython(answer, isVenv ? packages : [userPackages, ...packages]),
    userBase,
    readable: Object.fromEntries(paths.map((path) => [path, path])),
    links: binary === executable ? {} : { [executable]: binary },
  };
}
