import { chmodSync, existsSync, mkdirSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Interpreter, parseWheelName } from "../../wheels/compatibility.ts";
import type { InstallOptions, PinnedWheel } from "../../wheels/install.ts";
import { MOUNT } from "../guest/options.ts";
import { type Added, readAdded } from "./lists.ts";
import { PINS, type Pin, selectPins } from "./pinned.ts";
import { listModules } from "./site-folders.ts";

/** The Python of a sandbox. */
export interface Python extends Interpreter {
  /** Names its list of added packages. */
  readonly id: string;
  /** The host's folders of its own packages, in the order in which it searches them. */
  readonly siteFolders: readonly string[];
}

export interface PackageSettings {
  /** Holds the wheels, the lists of added ones, and the embedded sandbox's snapshot. */
  readonly packagesDir: string;
  /** By default, `PINS`. */
  readonly pins?: readonly Pin[];
}

export const nameWheel = ({ filename }: PinnedWheel): string => parseWheelName(filename)?.name ?? filename;

/** A wheel that the user builds again has the same file name, and so the hash is part of it. */
export const nameFolder = (wheel: PinnedWheel): string =>
  `${nameWheel(wheel)}-${parseWheelName(wheel.filename)?.version}-${wheel.sha256.slice(0, 12)}`;

/** Of a wheel's `.data` folder, only libraries are of use: no script or header is. */
function placeLibrary(path: string): string | undefined {
  const [, kind, rest] = path.match(/^[^/]+\.data\/([^/]+)\/(.+)$/) ?? [];
  if (kind === undefined) return path;
  return kind === "purelib" || kind === "platlib" ? rest : undefined;
}

/** The wheels that one Python's sandboxes have, each unpacked into a folder of its own. */
export class Packages {
  readonly python: Python;
  readonly packagesDir: string;
  readonly wheelsFolder: string;
  readonly added: Added;
  /** The default ones that this Python lacks. */
  readonly pinned: readonly PinnedWheel[];
  /** The added ones, and the pinned ones that they do not replace. */
  readonly wheels: readonly PinnedWheel[];

  constructor({ packagesDir, pins = PINS }: PackageSettings, python: Python) {
    this.python = python;
    this.packagesDir = resolve(packagesDir);
    this.wheelsFolder = join(this.packagesDir, "wheels");
    this.added = readAdded(this.packagesDir, python.id);
    this.pinned = selectPins(pins, python, python.siteFolders.flatMap(listModules));
    const addedNames = this.added.wheels.map(nameWheel);
    this.wheels = [...this.added.wheels, ...this.pinned.filter((wheel) => !addedNames.includes(nameWheel(wheel)))];
  }

  /** Their folders as a sandbox sees them, also those of wheels that have not arrived. */
  get importPath(): string[] {
    return this.wheels.map((wheel) => `${MOUNT}/${nameFolder(wheel)}`);
  }

  get installed(): PinnedWheel[] {
    return this.wheels.filter((wheel) => existsSync(this.locate(wheel)));
  }

  get missing(): PinnedWheel[] {
    return this.wheels.filter((wheel) => !existsSync(this.locate(wheel)));
  }

  locate(wheel: PinnedWheel): string {
    return join(this.wheelsFolder, nameFolder(wheel));
  }

  /** Gives the folder for a sandbox to mount, or undefined where there is none and none can be made. */
  prepareMount(): string | undefined {
    try {
      // A native sandbox may run as `nobody`, whatever the umask is.
      if (mkdirSync(this.wheelsFolder, { recursive: true }) !== undefined) chmodSync(this.wheelsFolder, 0o755);
      return realpathSync(this.wheelsFolder);
    } catch {
      // Python works without packages, and a download says what is wrong with the folder.
      return undefined;
    }
  }

  async install(wheel: PinnedWheel, options: InstallOptions = {}): Promise<void> {
    this.prepareMount();
    // Most processes never download, and need not load an HTTP client.
    const { installWheel } = await import("../../wheels/install.ts");
    await installWheel(wheel, this.locate(wheel), { ...options, place: placeLibrary });
  }

  /** One that fails does not stop the others. Rejects with the first failure when all have ended. */
  async installMissing(options: InstallOptions = {}): Promise<void> {
    const outcomes = await Promise.allSettled(this.missing.map((wheel) => this.install(wheel, options)));
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    if (failure !== undefined) throw failure.reason;
  }
}
