import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../package-root.ts";
import type { Jail } from "../sandbox/bubblewrap.ts";
import type { CallLimits } from "../sandbox/guest.ts";
import type { Secrets } from "../sandbox/mounts.ts";

const PACKAGES: readonly string[] = ["vm2", "acorn", "acorn-walk", "object-inspect"];
/** What Node takes besides its heap, with the stacks of its threads. */
const OVERHEAD_MB: number = 192;
/** Node's own threads, and a few to spare. */
const THREADS: number = 16;

/** A Node that was built as a shared library, as conda's is, keeps that beside its `bin`. */
function librariesOfNode(): string[] {
  const folder = join(process.execPath, "../../lib");
  return existsSync(folder) && readdirSync(folder).some((name) => name.startsWith("libnode.so")) ? [folder] : [];
}

/** Mounts the server's Node binary, the guest's code and its packages, all read-only. */
export function javaScriptJail({ timeoutSeconds, memoryMb, outputCharacters, hidden }: CallLimits & Secrets): Jail {
  const require = createRequire(import.meta.url);
  const own = ["package.json", "dist/tools/javascript/guest", "dist/tools/sandbox"];
  return {
    command: [
      ...[process.execPath, `--max-old-space-size=${memoryMb}`, "--v8-pool-size=2"],
      ...["/sandbox/dist/tools/javascript/guest/main.js", String(timeoutSeconds * 1000), String(outputCharacters)],
    ],
    folder: "/",
    environment: { LANG: "C.UTF-8" },
    readable: Object.fromEntries([
      ...[process.execPath, ...librariesOfNode()].map((path) => [path, path]),
      ...own.map((path) => [`/sandbox/${path}`, join(PACKAGE_ROOT, path)]),
      ...PACKAGES.map((name) => [`/sandbox/node_modules/${name}`, dirname(require.resolve(`${name}/package.json`))]),
    ]),
    hidden,
    memoryMb: memoryMb + OVERHEAD_MB,
    processes: THREADS,
  };
}
