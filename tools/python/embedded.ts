/** pyodide inside deno. */
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { buffer, text } from "node:stream/consumers";
import type { Guest, Launcher } from "../sandbox/guest.ts";
import { heldBytesOf } from "../sandbox/process-tree.ts";
import { lineOf } from "../sandbox/protocol.ts";
import { START_TIMEOUT_MS } from "../sandbox/sandbox.ts";
import { PYODIDE, spawnGuest } from "./deno.ts";
import { type GuestOptions, OUT_OF_MEMORY_EXIT, type ToSupervisor } from "./guest/options.ts";
import { KERNEL_FOLDER, type PythonSettings, traitsOf } from "./settings.ts";

/** What Deno and pyodide take, besides Python's own heap. */
const OVERHEAD_MB: number = 384;
/** A file that grows is copied, and the old copy lingers until it is collected. */
const COPIES_OF_FILES: number = 2;
/** For a moment it holds both the snapshot and the heap that is restored from it. */
const START_BYTES: number = 250 * 2 ** 20;
const MEASURE_INTERVAL_MS: number = 500;
/** A spare is large, so more than this are not kept. */
const MAX_SPARES: number = 2;

async function makeSnapshot(memoryMb: number, closing: AbortSignal): Promise<Uint8Array> {
  closing.throwIfAborted();
  const child = spawnGuest("snapshot.js", [PYODIDE, KERNEL_FOLDER], memoryMb);
  const kill = (): boolean => child.kill("SIGKILL");
  closing.addEventListener("abort", kill);
  // The server's start and every call wait for this.
  const timer = setTimeout(kill, START_TIMEOUT_MS);
  const [snapshot, complaint, [exitCode]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]).finally(() => clearTimeout(timer));
  closing.throwIfAborted();
  if (exitCode === 0) return snapshot;
  if (child.killed)
    throw new Error(`The Python sandbox did not start within ${START_TIMEOUT_MS / 1000} seconds. Try under less load.`);
  throw new Error(`The Python sandbox did not start (${complaint.trim().slice(-500)}). Reinstall the package.`);
}

function start(snapshot: Uint8Array, settings: PythonSettings, onMeasured: (bytes: number) => void): Guest {
  const { memoryMb, diskMb, outputCharacters } = settings;
  const options: GuestOptions = {
    pyodideFolder: PYODIDE,
    snapshotBytes: snapshot.length,
    outputCharacters,
    diskBytes: diskMb * 2 ** 20,
    maxResidentBytes: (memoryMb + COPIES_OF_FILES * diskMb + OVERHEAD_MB) * 2 ** 20,
  };
  const child = spawnGuest("supervisor.js", [JSON.stringify(options)], memoryMb).on("error", () => undefined);
  const send = (message: ToSupervisor): void => void child.stdin.write(lineOf(message));
  child.stdin.write(snapshot);
  let reportedBytes = START_BYTES;
  // The code can forge a report, so on Linux the kernel is asked too.
  const measure = (): void => onMeasured(Math.max(reportedBytes, heldBytesOf(child.pid ?? 0)));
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

export async function prepareEmbedded(settings: PythonSettings, closing: AbortSignal): Promise<Launcher> {
  const snapshot = await makeSnapshot(settings.memoryMb, closing);
  return {
    ...traitsOf(settings),
    warm: Math.min(settings.warm, MAX_SPARES),
    startBytes: START_BYTES,
    startsAtOnce: availableParallelism(),
    start: (onMeasured) => start(snapshot, settings, onMeasured),
  };
}
