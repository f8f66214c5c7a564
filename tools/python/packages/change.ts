/** Adds and removes the user's own packages. */
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { lock } from "proper-lockfile";
import { fitsTags, parseWheelName } from "../../wheels/compatibility.ts";
import type { PinnedWheel } from "../../wheels/install.ts";
import { PackageIndex } from "../../wheels/package-index.ts";
import { normalizeName, parseRequirement } from "../../wheels/requirement.ts";
import { type Candidate, type InstalledPackage, resolveWheels } from "../../wheels/resolve.ts";
import { type Added, listPythonIds, readAdded, writeAdded } from "./lists.ts";
import { nameFolder, nameWheel, type Packages } from "./packages.ts";
import { PINS } from "./pinned.ts";
import { listDistributions, listNames } from "./site-folders.ts";

const HELD: ReadonlySet<string> = new Set(PINS.map(nameWheel));

function listPresent({ python, pinned }: Packages): Map<string, InstalledPackage> {
  // Of several with one name, the last here is the one that Python finds first.
  const own = python.siteFolders.toReversed().flatMap(listDistributions);
  const supplied = pinned.map((wheel) => [nameWheel(wheel), parseWheelName(wheel.filename)?.version] as const);
  return new Map([...own, ...supplied].map(([name, version]) => [name, { version, isHeld: HELD.has(name) }]));
}

async function installFile(packages: Packages, path: string): Promise<PinnedWheel> {
  const filename = basename(path);
  const name = parseWheelName(filename);
  if (name === undefined) throw new Error(`${path} is not named as a wheel is, such as otter-1.0-py3-none-any.whl.`);
  if (!fitsTags(name, packages.python))
    throw new Error(`${path} does not fit the sandbox's Python ${packages.python.version}.`);
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  const wheel = { filename, sha256: hash.digest("hex") };
  await packages.install(wheel, { archive: path }).catch((error: Error) => {
    throw new Error(`${path} cannot be unpacked (${error.message}).`);
  });
  return wheel;
}

/** The list is written only once all of its wheels are there, so a failure changes nothing. */
async function applyList(packages: Packages, { requirements, wheels: preferred }: Added): Promise<void> {
  let index: PackageIndex | undefined;
  const openIndex = (): PackageIndex => (index ??= new PackageIndex());
  async function readMetadata(wheel: Candidate): Promise<string> {
    if (wheel.metadataUrl !== undefined) return (await openIndex().get(wheel.metadataUrl)).text();
    await packages.install(wheel);
    const folder = packages.locate(wheel);
    const info = listNames(folder).find((name) => name.endsWith(".dist-info"));
    if (info === undefined) throw new Error(`${wheel.filename} is no wheel: it has no .dist-info folder.`);
    return readFile(join(folder, info, "METADATA"), "utf8");
  }
  const context = {
    interpreter: packages.python,
    present: listPresent(packages),
    preferred,
    openIndex,
    readMetadata,
  };
  const wheels = await resolveWheels(Object.values(requirements).map(parseRequirement), context);
  for (const wheel of wheels) await packages.install(wheel);
  await writeAdded(packages.packagesDir, packages.python.id, { requirements, wheels });
}

async function removeUnused({ packagesDir, wheelsFolder, pinned }: Packages): Promise<void> {
  const listed = listPythonIds(packagesDir).flatMap((id) => readAdded(packagesDir, id).wheels);
  const used = new Set([...PINS, ...pinned, ...listed].map(nameFolder));
  // The pattern leaves out downloads in progress, and whatever else is there.
  const unused = listNames(wheelsFolder).filter((name) => /-[0-9a-f]{12}$/.test(name) && !used.has(name));
  for (const name of unused) await rm(join(wheelsFolder, name), { recursive: true, force: true });
}

async function changeList(packages: Packages, edit: (added: Added) => Promise<Added> | Added): Promise<void> {
  const { packagesDir, python } = packages;
  await mkdir(packagesDir, { recursive: true });
  const lockfilePath = join(packagesDir, "lists.lock");
  const unlock = await lock(packagesDir, { lockfilePath, retries: { retries: 600, maxTimeout: 1000 } });
  try {
    await applyList(packages, await edit(readAdded(packagesDir, python.id)));
  } finally {
    await removeUnused(packages).finally(unlock);
  }
}

/** Takes requirements, such as `networkx` or `scipy<1.14`, or paths of wheels. Adding one again upgrades it. */
export function addPackages(packages: Packages, wanted: readonly string[]): Promise<void> {
  return changeList(packages, async (earlier) => {
    const requirements: Record<string, string> = {};
    const files: PinnedWheel[] = [];
    for (const text of wanted) {
      const file = text.endsWith(".whl") ? await installFile(packages, text) : undefined;
      if (file !== undefined) files.push(file);
      const requirement = file === undefined ? text : `${nameWheel(file)}==${parseWheelName(file.filename)?.version}`;
      const { name, marker } = parseRequirement(requirement);
      if (marker !== undefined) throw new Error(`Leave the condition out of ${JSON.stringify(text)}.`);
      requirements[name] = requirement;
    }
    const kept = earlier.wheels.filter((wheel) => !Object.hasOwn(requirements, nameWheel(wheel)));
    return { requirements: { ...earlier.requirements, ...requirements }, wheels: [...files, ...kept] };
  });
}

/** Also removes dependencies that nothing else needs. */
export function removePackages(packages: Packages, names: readonly string[]): Promise<void> {
  const removed = names.map(normalizeName);
  return changeList(packages, ({ requirements, wheels }) => ({
    requirements: Object.fromEntries(Object.entries(requirements).filter(([name]) => !removed.includes(name))),
    wheels,
  }));
}
