/** The machine's own Python, inside bubblewrap. */
import { dirname } from "node:path";
import { findBubblewrap, type Jail, SYSTEM_PATH, withRemedy } from "../sandbox/bubblewrap.ts";
import type { Launcher } from "../sandbox/guest.ts";
import { JailedGuest } from "../sandbox/jailed-guest.ts";
import { FILE_LIMIT_ARGUMENTS } from "../sandbox/protocol.ts";
import { runOnce } from "../sandbox/sandbox.ts";
import { listProgramLinks, PROGRAMS_FOLDER, SHELL_MOUNTS } from "../shell/programs.ts";
import { compileBytecode } from "./bytecode.ts";
import { MOUNT } from "./guest/options.ts";
import { findInstallation, type Installation } from "./installation.ts";
import { Packages } from "./packages/packages.ts";
import { KERNEL_FOLDER, launcherDefaults, type PythonSettings, type SandboxKind } from "./settings.ts";

const START: string = 'import sys; sys.path.append("/sandbox"); from _notebook import native; native.main()';
const START_BYTES: number = 16 * 2 ** 20;
/** Numerical libraries would start a thread, with its buffers, for each core of the machine. */
const THREAD_COUNTS: readonly string[] = ["OMP", "OPENBLAS", "MKL", "NUMEXPR"].map((name) => `${name}_NUM_THREADS`);

function jailFor(
  { executable, userBase, readable, links }: Installation,
  packages: Packages,
  settings: PythonSettings,
): Jail {
  const wheelsFolder = packages.prepareMount();
  const limits = [settings.outputCharacters, ...FILE_LIMIT_ARGUMENTS];
  return {
    command: [executable, "-B", "-c", START, ...limits.map(String)],
    folder: "/mnt/data",
    environment: {
      PATH: `${dirname(executable)}:${SYSTEM_PATH}:${PROGRAMS_FOLDER}`,
      // Caches must not come out as the model's files.
      HOME: "/tmp",
      USER: "sandbox",
      LANG: "C.UTF-8",
      PYTHONUSERBASE: userBase,
      PYTHONPATH: packages.importPath.join(":"),
      // Where the machine's Python has pip, it fails at once, and does not wait for a network.
      PIP_NO_INDEX: "1",
      MPLBACKEND: "module://_notebook.backend",
      ...Object.fromEntries(THREAD_COUNTS.map((name) => [name, "1"])),
    },
    readable: {
      ...readable,
      "/sandbox/_notebook": KERNEL_FOLDER,
      ...SHELL_MOUNTS,
      ...(wheelsFolder !== undefined && { [MOUNT]: wheelsFolder }),
    },
    links: { ...links, ...listProgramLinks(executable) },
    hidden: settings.hidden,
    writable: { folders: ["/mnt/data", "/tmp", "/dev/shm"], megabytes: settings.diskMb },
    memoryMb: settings.memoryMb,
    // The extra process is guest/native.py, which talks to the runtime.
    processes: settings.processes + 1,
  };
}

/** Resolves once a real cell has run. Rejects with the cause and the remedy. */
export async function findNative(settings: PythonSettings, closing: AbortSignal): Promise<SandboxKind> {
  const bubblewrap = findBubblewrap();
  const installation = await findInstallation(settings.executable ?? "python3", closing);
  const packages = new Packages(settings, installation.python);
  const jail = jailFor(installation, packages, settings);
  const launcher: Launcher = {
    ...launcherDefaults(settings),
    startBytes: START_BYTES,
    start: (onMeasured) => new JailedGuest(bubblewrap, jail, onMeasured),
  };
  await runOnce(launcher, "", closing).catch((error: Error) => {
    const remedy = `Let every user read ${installation.executable} and its library, or set python.executable to another.`;
    throw withRemedy(error, remedy);
  });
  return {
    packages,
    prepare: async () => launcher,
    optimize: () => compileBytecode(installation.executable, packages, closing),
  };
}
