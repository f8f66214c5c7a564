import { join } from "node:path";
import { PACKAGE_ROOT } from "../package-root.ts";
import { type CallLimits, type Launcher, STARTS_AT_ONCE } from "../sandbox/guest.ts";
import type { MemoryLimits } from "../sandbox/memory.ts";
import type { Secrets } from "../sandbox/mounts.ts";
import type { PoolLimits } from "../sandbox/pool.ts";
import type { PackageSettings, Packages } from "./packages/packages.ts";

export interface PythonSettings extends CallLimits, PoolLimits, MemoryLimits, PackageSettings, Secrets {
  readonly sandbox: "auto" | "native" | "embedded";
  /** The native sandbox's interpreter, or null for the `python3` on PATH. */
  readonly executable: string | null;
  readonly diskMb: number;
  /** Processes and threads in a native sandbox, the one that runs the cells included. */
  readonly processes: number;
  /** How many sandboxes are kept started. */
  readonly warm: number;
}

/** The native sandbox, or the embedded one. */
export interface SandboxKind {
  readonly packages: Packages;
  prepare(): Promise<Launcher>;
  /** Speeds up imports of the installed wheels in new sandboxes, by compiling bytecode or making a snapshot. */
  optimize(): Promise<void>;
}

export const KERNEL_FOLDER: string = join(PACKAGE_ROOT, "tools/python/guest");

/** What the two sandboxes have in common. */
export function launcherDefaults(settings: PythonSettings): Omit<Launcher, "start" | "startBytes"> {
  const { diskMb, warm } = settings;
  return { language: "Python", printer: "print()", limits: settings, diskMb, warm, startsAtOnce: STARTS_AT_ONCE };
}
