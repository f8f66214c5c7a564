import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { globSync } from "tinyglobby";
import { defineConfig } from "vitest/config";

const ALL = "test/**/*.test.ts";
/** A mocked module, or a GPU driver, would stay in a shared process for the files after it. */
const LASTING = process.env.TEST_WEBGPU ? /vi\.(do)?mock\(|TEST_WEBGPU/i : /vi\.(do)?mock\(/i;
const ALONE = globSync(ALL).filter((path) => LASTING.test(readFileSync(path, "utf8")));

export default defineConfig({
  test: {
    env: { ORT_DISABLE_TELEMETRY: "1" },
    setupFiles: ["test/support/setup.ts"],
    // One more than the cores, since many tests wait on processes and timers.
    maxWorkers: availableParallelism() + 1,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      // Each worker loads the product, the clients and the tokenizer once, for all of its files.
      { extends: true, test: { name: "shared", include: [ALL], exclude: ALONE, isolate: false } },
      { extends: true, test: { name: "alone", include: ALONE } },
    ],
  },
});
