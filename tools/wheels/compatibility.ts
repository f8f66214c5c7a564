/** Which wheels a Python can use: https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/ */
import { gte, satisfies, valid } from "@renovatebot/pep440";
import { type Markers, normalizeName } from "./requirement.ts";

export interface Interpreter {
  /** Such as `3.11.2`. */
  readonly version: string;
  /** Set for CPython on Linux. Without it, only pure-Python wheels fit. */
  readonly binary?: {
    /** Such as `cp311`, or `cp314t` for a build without the global lock. */
    readonly abi: string;
    readonly machine: string;
    readonly glibc: string;
  };
  readonly markers: Markers;
}

export interface WheelName {
  /** Normalized. */
  readonly name: string;
  readonly version: string;
  readonly pythons: readonly string[];
  readonly abis: readonly string[];
  readonly platforms: readonly string[];
}

const WHEEL_NAME: RegExp = /^([\w.]+)-([\w.!+]+)(?:-\d\w*)?-([\w.]+)-([\w.]+)-([\w.]+)\.whl$/;
const GLIBC_OF_OLD_TAGS: Readonly<Record<string, string>> = { "1": "2.5", "2010": "2.12", "2014": "2.17" };

/** Undefined for any other file, such as a source archive. */
export function parseWheelName(filename: string): WheelName | undefined {
  const [, name, version = "", pythons = "", abis = "", platforms = ""] = filename.match(WHEEL_NAME) ?? [];
  if (name === undefined || valid(version) === null) return undefined;
  return {
    name: normalizeName(name),
    version,
    pythons: pythons.split("."),
    abis: abis.split("."),
    platforms: platforms.split("."),
  };
}

function fitsPlatform(tag: string, { binary }: Interpreter): boolean {
  if (tag === "any") return true;
  if (binary === undefined) return false;
  if (tag === `linux_${binary.machine}`) return true;
  const [, oldTag = "", minor, machine] = tag.match(/^manylinux(?:(1|2010|2014)|_2_(\d+))_(.+)$/) ?? [];
  return machine === binary.machine && gte(binary.glibc, GLIBC_OF_OLD_TAGS[oldTag] ?? `2.${minor}`);
}

function fitsPython(python: string, abi: string, { version, binary }: Interpreter): boolean {
  const ownMinor = Number(version.split(".")[1]);
  const [, kind, digits] = python.match(/^(py|cp)3(\d*)$/) ?? [];
  const minor = Number(digits);
  if (kind === "py") return abi === "none" && minor <= ownMinor;
  if (abi === "abi3") return binary !== undefined && !binary.abi.endsWith("t") && minor <= ownMinor;
  return minor === ownMinor && (abi === "none" || abi === binary?.abi);
}

export function fitsTags({ pythons, abis, platforms }: WheelName, interpreter: Interpreter): boolean {
  const hasPython = pythons.some((python) => abis.some((abi) => fitsPython(python, abi, interpreter)));
  return hasPython && platforms.some((platform) => fitsPlatform(platform, interpreter));
}

/** `specifier` is such as `>=1.1,<1.4`, and an empty one allows every version. */
export const allows = (specifier: string, version: string): boolean =>
  satisfies(version, specifier, { prereleases: true });
