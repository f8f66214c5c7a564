/** A user's machine with an NVIDIA card: an empty home, a copy of the package, the real provider, and stand-ins for CUDA. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { inject, onTestFinished } from "vitest";
import manifest from "../../package.json";
import {
  libraryPaths,
  NVIDIA_WHEELS,
  ONNXRUNTIME_WHEEL,
  wheelFolder,
} from "../../src/engine/onnx/devices/cuda-wheels.ts";
import { verdictPath } from "../../src/engine/onnx/devices/prove-device.ts";
import { packagePath } from "../../src/package-path.ts";
import { writeGoodVerdict } from "../gpu/good-verdict.ts";
import { temporaryFolder } from "../support/files.ts";
import { plant } from "./faults.ts";

/** The fields of `struct counters` in stand-in/gpu.h. */
const COUNTERS = ["peakBytes", "refusedAllocations", "launches", "mostReplayedRows", "illegalCalls"];
/** What a card of 16 GiB has free beside the driver's own, in millions of bytes. */
const FREE_MB = 16_350;

function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

function copyPackage(folder, fault) {
  for (const name of ["package.json", "dist", "config", "models", "tools"])
    cpSync(packagePath(name), join(folder, name), { recursive: true, filter: (path) => !path.endsWith(".ts") });
  link(packagePath("node_modules"), join(folder, "node_modules"));
  if (fault !== undefined) plant(fault, folder);
}

/** From this process's cache folder to the one in `home`. */
const movedTo = (home, path) => join(home, ".cache", relative(process.env.XDG_CACHE_HOME, path));

/** Puts in `home` what `runtime install-cuda` would, with the stand-ins in place of NVIDIA's libraries. */
function installStandIns(home) {
  const moved = (path) => movedTo(home, path);
  link(wheelFolder(ONNXRUNTIME_WHEEL), moved(wheelFolder(ONNXRUNTIME_WHEEL)));
  for (const wheel of NVIDIA_WHEELS) {
    for (const [at, path] of libraryPaths(wheel).entries())
      link(join(inject("standIns"), wheel.libraries[at]), moved(path));
  }
}

/** The stand-ins compute nothing, so the runtime rightly refuses them, unless it remembers that they have passed. */
function skipProof(home, cudaVersion = 13_000) {
  const versions = `driver for CUDA ${cudaVersion}, onnxruntime ${manifest.dependencies["onnxruntime-node"]}`;
  writeGoodVerdict(movedTo(home, verdictPath({ kind: "cuda", name: "Stand-in GPU", versions })));
}

/** `variables` may describe the GPU, as stand-in/gpu.h lists. */
export function newMachine({ fault, isInstalled = true, isProven = true, variables = {} } = {}) {
  const home = temporaryFolder();
  const countersPath = join(home, "counters");
  copyPackage(join(home, "package"), fault);
  if (isInstalled) installStandIns(home);
  if (isProven) skipProof(home, variables.STAND_IN_CUDA);
  // Only the driver is on the search path, as on a machine with no CUDA toolkit.
  link(join(inject("standIns"), "libcuda.so.1"), join(home, "driver/libcuda.so.1"));
  writeFileSync(countersPath, Buffer.alloc(8 * COUNTERS.length));
  const env = {
    HOME: home,
    PATH: process.env.PATH,
    ORT_DISABLE_TELEMETRY: "1",
    LD_LIBRARY_PATH: join(home, "driver"),
    // The checks are of CUDA, whatever else this machine has.
    VK_DRIVER_FILES: join(home, "no-vulkan.json"),
    PIP_NO_INDEX: "1",
    STAND_IN_COUNTERS: countersPath,
    STAND_IN_FREE_MB: String(FREE_MB),
    ...variables,
  };

  /** `output` fills as the command runs, and `ended` gives it with the exit status, or the signal. */
  function start(...args) {
    const preload = ["--expose-gc", "--import", join(import.meta.dirname, "collect-garbage.mjs")];
    const main = join(home, "package", manifest.bin.runtime);
    const child = spawn(process.execPath, [...preload, main, ...args], { env, cwd: home });
    onTestFinished(() => child.kill("SIGKILL"));
    const output = { stdout: "", stderr: "" };
    for (const name of Object.keys(output)) child[name].on("data", (chunk) => (output[name] += chunk));
    const ended = once(child, "close").then(([code, signal]) => ({ ...output, status: signal ?? code }));
    return { child, output, ended, isRunning: () => child.exitCode === null && child.signalCode === null };
  }

  function counters() {
    const bytes = readFileSync(countersPath);
    return Object.fromEntries(COUNTERS.map((name, at) => [name, Number(bytes.readBigUInt64LE(8 * at))]));
  }

  const run = (...args) => start(...args).ended;

  return { home, env, start, run, counters };
}
