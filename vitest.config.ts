import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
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
      { extends: true, test: { name: "shared", include: [ALL], exclude: ALONE, isolate: false } },
      { extends: true, test: { name: "alone", include: ALONE } },
    ],
  },
});
