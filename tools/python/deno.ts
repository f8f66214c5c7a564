import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createRequire } from "node:module";
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../package-root.ts";
import type { Folders } from "./guest/options.ts";
import { KERNEL_FOLDER } from "./settings.ts";

const require: NodeJS.Require = createRequire(import.meta.url);
export const GUEST: string = join(PACKAGE_ROOT, "dist/tools/python/guest");
const SHARED: string = join(PACKAGE_ROOT, "dist/tools/sandbox");
/** Python calls that pass through C, as memoised ones do, use the JavaScript stack. Threads get twice this. */
const STACK_KB: number = 7000;
const WASM_PAGES_PER_MB: number = 16;

export const PYODIDE: string = dirname(require.resolve("pyodide/package.json"));

function denoPath(): string {
  const { platform, arch } = process;
  const name = `@deno/${platform}-${arch}${platform === "linux" ? "-glibc" : ""}`;
  const folder = dirname(createRequire(require.resolve("deno/package.json")).resolve(`${name}/package.json`));
  return join(folder, platform === "win32" ? "deno.exe" : "deno");
}

/** Starts a script of guest/ with one permission: to read its own code, pyodide's and the wheels. */
export function spawnGuest(script: string, options: Folders, memoryMb: number): ChildProcessWithoutNullStreams {
  const folders = [PYODIDE, GUEST, SHARED, KERNEL_FOLDER, options.wheelsFolder ?? []].flat();
  const readable = folders.map((folder) => folder.replaceAll(",", ",,")).join(",");
  const limits = [
    `--wasm-max-mem-pages=${memoryMb * WASM_PAGES_PER_MB}`,
    `--stack-size=${STACK_KB}`,
    `--wasm-stack-switching-stack-size=${STACK_KB}`,
  ];
  const flags = [
    ...["--no-prompt", "--no-remote", "--no-npm", "--no-config", "--no-lock", "--no-code-cache"],
    `--v8-flags=${limits.join(",")}`,
    `--allow-read=${readable}`,
  ];
  return spawn(denoPath(), ["run", ...flags, join(GUEST, script), JSON.stringify(options)], {
    cwd: PYODIDE,
    // Deno's web storage and caches need no permission, so they are given nowhere to write.
    env: {
      DENO_DIR: devNull,
      TMPDIR: devNull,
      DENO_NO_UPDATE_CHECK: "1",
      NO_COLOR: "1",
      // By default, glibc raises this when start-up frees large buffers, and then keeps freed memory.
      MALLOC_MMAP_THRESHOLD_: String(128 * 1024),
      RUST_MIN_STACK: String(2 * STACK_KB * 1024),
    },
    // In its own process group, a sandbox is not hit by the Ctrl-C that is meant for the runtime.
    detached: process.platform !== "win32",
  });
}
