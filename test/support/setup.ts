import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll } from "vitest";

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 1), numRuns: Number(process.env.TEST_RUNS ?? 200) });

// The settings and the data of whoever runs the tests must not meet them.
for (const name of Object.keys(process.env)) if (name.startsWith("RUNTIME_")) delete process.env[name];
process.env.RUNTIME_DEVICE = "cpu";
const dataDir = mkdtempSync(join(tmpdir(), "runtime-data-"));
process.env.RUNTIME_DATA_DIR = dataDir;
afterAll(() => rmSync(dataDir, { recursive: true, force: true }));
