import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { globSync } from "tinyglobby";
import { defineConfig } from "vitest/config";

const ALL = "test/**/*.test.ts";
/** Signs that a file needs a new process: it mocks a module, counts its children, or watches a library or a driver load. */
const SIGNS = [
  "vi.mock(",
  "vi.doMock(",
  "process.pid",
  "spyOn(WebAssembly",
  ...(process.env.TEST_WEBGPU ? ["TEST_WEBGPU"] : []),
];
const ALONE = globSync(ALL).filter((path) => SIGNS.some((sign) => readFileSync(path, "utf8").includes(sign)));
/** Less collecting and less optimising of code that runs once: together, a seventh of the suite's time. For Node 20's V8. */
const V8_FLAGS = [
  "--min-semi-space-size=32",
  "--max-semi-space-size=32",
  "--single-threaded-gc",
  "--interrupt-budget=1000000",
];

const ROOT = fileURLToPath(new URL(".", import.meta.url));
const COMPILED = /^(?:harmony|tools|src(?!\/console))\/.*\.ts$/;

/** Loads the product from dist/, as its threads and its users do. Node runs that faster than Vite's rewrite of the source. */
const useBuild = {
  name: "use-build",
  enforce: "pre" as const,
  resolveId(id: string, importer?: string) {
    if (importer === undefined || !id.startsWith(".")) return undefined;
    const path = relative(ROOT, resolve(dirname(importer), id)).replaceAll(sep, "/");
    return COMPILED.test(path) ? join(ROOT, "dist", path.replace(/\.ts$/, ".js")) : undefined;
  },
};

export default defineConfig({
  test: {
    env: { ORT_DISABLE_TELEMETRY: "1" },
    setupFiles: ["test/support/setup.ts"],
    // One more than the cores, since many tests wait on processes and timers.
    maxWorkers: availableParallelism() + 1,
    execArgv: process.versions.node.startsWith("20.") ? V8_FLAGS : [],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      // Each worker loads the product, the clients and the tokenizer once, for all of its files.
      {
        extends: true,
        plugins: [useBuild],
        test: {
          name: "shared",
          include: [ALL],
          exclude: ALONE,
          isolate: false,
          server: { deps: { external: [/\/dist\//] } },
        },
      },
      { extends: true, test: { name: "alone", include: ALONE } },
    ],
  },
});
