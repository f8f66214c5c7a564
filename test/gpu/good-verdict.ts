import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { onTestFinished, vi } from "vitest";
import { verdictPath } from "../../src/engine/onnx/devices/prove-device.ts";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { temporaryFolder } from "../support/files.ts";

export function writeGoodVerdict(path) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, JSON.stringify({ wrongCases: [] }));
}

/** The proof takes a minute on a software driver, so only its own test runs it. */
export function skipWebGpuProof() {
  // Elsewhere the variable does not move the cache, and the verdict would be the user's.
  if (process.platform !== "linux") return;
  vi.stubEnv("XDG_CACHE_HOME", temporaryFolder());
  onTestFinished(() => vi.unstubAllEnvs());
  writeGoodVerdict(verdictPath(findWebGpu()));
}
