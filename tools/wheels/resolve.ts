/** Chooses wheels for some requirements, and for all that those need. Nothing is built from source. */
import { explain, rcompare } from "@renovatebot/pep440";
import { allows, fitsTags, type Interpreter, parseWheelName } from "./compatibility.ts";
import type { PinnedWheel } from "./install.ts";
import type { PackageIndex } from "./package-index.ts";
import { type Requirement, readDependencies } from "./requirement.ts";

export interface Candidate extends PinnedWheel {
  /** Where its METADATA can be had without the wheel. */
  readonly metadataUrl?: string;
}

export interface InstalledPackage {
  /** Undefined if unknown, and then it is assumed to satisfy any requirement. */
  readonly version: string | undefined;
  /** Others are built against it, so it is replaced only for a requirement that the user gives. */
  readonly isHeld: boolean;
}

export interface ResolveContext {
  readonly interpreter: Interpreter;
  /** What that Python has without these wheels, by normalized name. */
  readonly present: ReadonlyMap<string, InstalledPackage>;
  /** Tried before the index is asked: the user's own files, and what was chosen last time. */
  readonly preferred: readonly PinnedWheel[];
  openIndex(): PackageIndex;
  readMetadata(wheel: Candidate): Promise<string>;
}

interface Choice {
  readonly wheel: PinnedWheel;
  readonly version: string;
  readonly metadata: string;
}

/** How far back to look for a release that agrees with what is held. Each may cost a download. */
const MAX_RELEASES: number = 25;

const joinSpecifiers = (all: readonly Requirement[]): string =>
  [...new Set(all.flatMap(({ specifier }) => specifier.split(",")))].filter(Boolean).join(",");
const suffices = ({ version }: InstalledPackage, specifier: string): boolean =>
  version === undefined || allows(specifier, version);

/** One wheel of each release that fits, the newest first. */
async function* listCandidates(
  name: string,
  specifier: string,
  context: ResolveContext,
): AsyncGenerator<[string, Candidate]> {
  const { interpreter, preferred } = context;
  function selectFitting<T extends { filename: string }>(
    files: readonly T[],
  ): { file: T; version: string; isPure: boolean }[] {
    return files.flatMap((file) => {
      const wheel = parseWheelName(file.filename);
      if (wheel?.name !== name || !fitsTags(wheel, interpreter) || !allows(specifier, wheel.version)) return [];
      return [{ file, version: wheel.version, isPure: wheel.platforms.includes("any") }];
    });
  }
  for (const { file, version } of selectFitting(preferred)) {
    yield [version, file];
    // A stranger's release of the same name and version must not take the place of the user's own file.
    if (specifier.split(",").includes(`==${version}`)) return;
  }

  const listed = await context.openIndex().listFiles(name);
  const usable = listed.filter((file) => !file.isYanked && allows(file.requiresPython ?? "", interpreter.version));
  const fitting = selectFitting(usable).sort(
    (a, b) => rcompare(a.version, b.version) || Number(a.isPure) - Number(b.isPure),
  );
  const releases = fitting.filter(({ version }, at) => version !== fitting[at - 1]?.version);
  const finals = releases.filter(({ version }) => !explain(version)?.is_prerelease);
  for (const { file, version } of (finals.length > 0 ? finals : releases).slice(0, MAX_RELEASES)) {
    const { filename, sha256, url, hasMetadata } = file;
    if (sha256 === undefined) throw new Error(`The index gives no SHA-256 for ${filename}, so it cannot be checked.`);
    yield [version, { filename, sha256, metadataUrl: hasMetadata ? `${url}.metadata` : undefined }];
  }
}

async function choose(
  name: string,
  specifier: string,
  held: ReadonlyMap<string, InstalledPackage>,
  context: ResolveContext,
): Promise<Choice> {
  const { version: python, binary, markers } = context.interpreter;
  let firstConflict: string | undefined;
  for await (const [version, candidate] of listCandidates(name, specifier, context)) {
    const metadata = await context.readMetadata(candidate);
    if (!allows(metadata.match(/^Requires-Python:(.*)$/im)?.[1] ?? "", python)) continue;
    const conflict = readDependencies(metadata, [], markers).find((needed) => {
      const present = held.get(needed.name);
      return present !== undefined && !suffices(present, needed.specifier);
    });
    if (conflict === undefined)
      return { wheel: { filename: candidate.filename, sha256: candidate.sha256 }, version, metadata };
    firstConflict ??= `${name} ${version} ${describeConflict(conflict, held)}`;
  }
  const kind = binary === undefined ? "wheel of pure Python" : "wheel";
  throw new Error(firstConflict ?? `There is no ${kind} for ${name}${specifier} that fits Python ${python}.`);
}

const describeConflict = ({ name, specifier }: Requirement, held: ReadonlyMap<string, InstalledPackage>): string =>
  `needs ${name}${specifier}, and the sandbox has ${held.get(name)?.version}. To replace that, add "${name}${specifier}" too.`;

/**
 * Takes the newest release of each. Where a later requirement rules out a release that was taken, it starts over
 * with that in mind. It does not search further, as pip would: it names the versions that cannot be met.
 */
export async function resolveWheels(
  wanted: readonly Requirement[],
  context: ResolveContext,
  learned: readonly Requirement[] = [],
): Promise<PinnedWheel[]> {
  const present = new Map([...context.present].filter(([name]) => !wanted.some((each) => each.name === name)));
  const held = new Map([...present].filter(([, { isHeld }]) => isHeld));
  const chosen = new Map<string, Choice>();
  const visited = new Set<string>();
  const queue = [...wanted];
  for (const requirement of queue) {
    const { name, extras } = requirement;
    const specifier = joinSpecifiers([...queue, ...learned].filter((each) => each.name === name));
    const existing = present.get(name);
    if (existing?.isHeld && !suffices(existing, specifier))
      throw new Error(`One of these ${describeConflict({ ...requirement, specifier }, held)}`);
    // What an extra of one that is present needs is not known.
    const isMet = existing !== undefined && suffices(existing, specifier) && (existing.isHeld || extras.length === 0);
    if (isMet && !chosen.has(name)) continue;

    const choice = chosen.get(name) ?? (await choose(name, specifier, held, context));
    if (!allows(specifier, choice.version))
      return resolveWheels(wanted, context, [...learned, { ...requirement, specifier }]);
    chosen.set(name, choice);
    const visit = `${name}[${extras}]`;
    if (!visited.has(visit)) queue.push(...readDependencies(choice.metadata, extras, context.interpreter.markers));
    visited.add(visit);
  }
  return [...chosen.values()].map(({ wheel }) => wheel);
}
