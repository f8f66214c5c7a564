/** A native sandbox cannot write bytecode, so without this each one would spend seconds compiling sympy again. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Packages } from "./packages/packages.ts";

/** It runs outside the sandbox. Compiling runs nothing of what it compiles. */
const COMPILE: string = `
import compileall, os, re, sys
marker, *folders = sys.argv[1:]
os.umask(0o022)
os.nice(10)
for folder in folders:
    tests = re.compile(re.escape(folder) + ".*/tests/")
    compileall.compile_dir(folder, quiet=2, rx=tests)
    open(os.path.join(folder, marker), "w").close()`;

export async function compileBytecode(executable: string, packages: Packages, signal: AbortSignal): Promise<void> {
  const marker = `.compiled-${packages.python.id}`;
  const folders = packages.installed.map((wheel) => packages.locate(wheel));
  const uncompiled = folders.filter((folder) => !existsSync(join(folder, marker)));
  if (uncompiled.length === 0) return;
  // If the folder is read-only, imports are only slower.
  await promisify(execFile)(executable, ["-I", "-W", "ignore", "-c", COMPILE, marker, ...uncompiled], { signal }).catch(
    () => undefined,
  );
}
