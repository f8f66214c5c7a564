/** Installs CUDA with the user's own command, once, and builds the stand-ins for the provider that it fetched. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { cudaProviderPath } from "../../src/engine/onnx/devices/cuda-wheels.ts";
import { buildStandIns } from "./stand-in/build.ts";

export default async function setUp({ provide }) {
  const downloads = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "harmony-runtime-ci/cuda");
  process.env.XDG_CACHE_HOME = join(downloads, "installed");
  // With no GPU in sight, the command only installs.
  const env = { ...process.env, CUDA_VISIBLE_DEVICES: "" };
  execFileSync("npm", ["run", "--silent", "install-cuda"], { env, stdio: "inherit" });
  const standIns = mkdtempSync(join(tmpdir(), "cuda-stand-ins-"));
  await buildStandIns(cudaProviderPath(), join(downloads, "headers"), standIns);
  provide("standIns", standIns);
  return () => rmSync(standIns, { recursive: true });
}
