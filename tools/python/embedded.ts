/** The embedded sandbox: pyodide inside Deno. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Guest, Launcher } from "../sandbox/guest.ts";
import { readRssBytes } from "../sandbox/process-tree.ts";
import { toJsonLine } from "../sandbox/protocol.ts";
import { PYODIDE, spawnGuest } from "./deno.ts";
import { type GuestOptions, OUT_OF_MEMORY_EXIT, type ToSupervisor } from "./guest/options.ts";
import { Packages, type Python } from "./packages/packages.ts";
import { launcherDefaults, type PythonSettings, type SandboxKind } from "./settings.ts";
import { loadSnapshot } from "./snapshots.ts";

/** What Deno and pyodide take, besides Python's own heap. */
const OVERHEAD_MB: number = 384;
/** A file that grows is copied, and the old copy lingers until it is collected. */
const COPIES_OF_FILES: number = 2;
/** A starting sandbox briefly holds both the snapshot and the heap that is restored from it. */
const START_BYTES: number = 250 * 2 ** 20;
const MEASURE_INTERVAL_MS: number = 500;
/** A spare is large, so more than this are not kept. */
const MAX_SPARES: number = 2;
/** The heap that sympy takes in the snapshot. It does not count against `memoryMb`. */
const PRELOADED_MB: number = 40;
/** The limit of 32-bit WebAssembly. */
const MAX_HEAP_MB: number = 4096;

function describePyodide(): Python {
  const { python: version } = JSON.parse(readFileSync(join(PYODIDE, "pyodide-lock.json"), "utf8")).info as {
    python: string;
  };
  const minorVersion = version.split(".", 2).join(".");
  const markers = {
    python_version: minorVersion,
    python_full_version: version,
    implementation_name: "cpython",
    implementation_version: version,
    platform_python_implementation: "CPython",
    os_name: "posix",
    sys_platform: "emscripten",
    platform_system: "Emscripten",
    platform_machine: "wasm32",
  };
  return { id: "embedded", version, markers, siteFolders: [] };
}

function start(
  snapshot: Uint8Array,
  packages: Packages,
  settings: PythonSettings,
  onMeasured: (bytes: number) => void,
): Guest {
  const { memoryMb, diskMb, outputCharacters } = settings;
  const options: GuestOptions = {
    pyodideFolder: PYODIDE,
    wheelsFolder: packages.prepareMount(),
    snapshotBytes: snapshot.length,
    outputCharacters,
    diskBytes: diskMb * 2 ** 20,
    maxResidentBytes: (memoryMb + COPIES_OF_FILES * diskMb + OVERHEAD_MB) * 2 ** 20,
  };
  const heapMb = Math.min(memoryMb + PRELOADED_MB, MAX_HEAP_MB);
  const child = spawnGuest("supervisor.js", options, heapMb).on("error", () => undefined);
  const send = (message: ToSupervisor): void => void child.stdin.write(toJsonLine(message));
  child.stdin.write(snapshot);
  let reportedBytes = START_BYTES;
  // The code can forge a report, so on Linux the kernel is asked too.
  const measure = (): void => onMeasured(Math.max(reportedBytes, readRssBytes(child.pid ?? 0)));
  const measuring = setInterval(measure, MEASURE_INTERVAL_MS).unref();
  child.on("close", () => clearInterval(measuring));
  return {
    child,
    noteResidentBytes(bytes: number): void {
      reportedBytes = Math.min(bytes, options.maxResidentBytes);
      measure();
    },
    interrupt: () => send({ type: "interrupt" }),
    rest: () => send({ type: "rest" }),
    // Any message wakes it.
    wake: () => undefined,
    kill: () => child.kill("SIGKILL"),
    ranOutOfMemory: () => child.exitCode === OUT_OF_MEMORY_EXIT,
  };
}

export function findEmbedded(settings: PythonSettings, closing: AbortSignal): SandboxKind {
  const packages = new Packages(settings, describePyodide());
  let snapshot: Uint8Array;
  let wheelsInSnapshot: number | undefined;
  async function optimize(): Promise<void> {
    const wheels = packages.installed.length;
    if (wheels === wheelsInSnapshot) return;
    snapshot = await loadSnapshot(packages, closing);
    wheelsInSnapshot = wheels;
  }
  async function prepare(): Promise<Launcher> {
    await optimize();
    return {
      ...launcherDefaults(settings),
      warm: Math.min(settings.warm, MAX_SPARES),
      startBytes: START_BYTES,
      start: (onMeasured) => start(snapshot, packages, settings, onMeasured),
    };
  }
  return { packages, prepare, optimize };
}
