/** Runs before each file. Files share their process, so what one changes in it is put back here. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, vi } from "vitest";
import { setVariables } from "./environment.ts";
import { closeKept } from "./kept.ts";
import { RUNS } from "./slow.ts";

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 1), numRuns: RUNS });

const dataDir = mkdtempSync(join(tmpdir(), "runtime-data-"));
const packagesDir = mkdtempSync(join(tmpdir(), "runtime-packages-"));
// The settings and the data of whoever runs the tests must not meet them.
// Only tests that download need their Hugging Face settings and their proxy.
const OWN = process.env.TEST_DOWNLOADS
  ? /^(?:RUNTIME_|OTEL_)/
  : /^(?:RUNTIME_|OTEL_|HF_|HUGGING|TRANSFORMERS_)|_proxy$/i;
const foreign = Object.entries(process.env).filter(([name]) => !OWN.test(name));
const restoreVariables = setVariables({
  ...Object.fromEntries(foreign),
  ...{ RUNTIME_DEVICE: "cpu", RUNTIME_DATA_DIR: dataDir, HF_HOME: join(dataDir, "huggingface") },
  RUNTIME_PYTHON_PACKAGES_DIR: packagesDir,
  // An import in a sandbox would otherwise fetch wheels. A test that wants some names its index.
  PIP_NO_INDEX: "1",
  // What no sandbox may see.
  TEST_SECRET: "otter",
});

afterAll(async () => {
  vi.useRealTimers().unstubAllEnvs().unstubAllGlobals();
  await closeKept().finally(restoreVariables);
  for (const folder of [dataDir, packagesDir]) rmSync(folder, { recursive: true, force: true });
});
