/** What a folder on Python's path holds, read from the names in it. One that does not exist holds nothing. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { valid } from "@renovatebot/pep440";
import { orUndefined } from "../../or-undefined.ts";
import { normalizeName } from "../../wheels/requirement.ts";

/** Debian builds some packages without their version. */
const NO_VERSION: string = "0.0.0";

export const listNames = (folder: string): string[] => orUndefined(() => readdirSync(folder).sort()) ?? [];

/** The public names that can be imported from it. */
export function listModules(folder: string): string[] {
  return listNames(folder).flatMap((entry) => {
    const [, name, extension] = entry.match(/^([a-z]\w*)(\.py|\..*so)?$/i) ?? [];
    return name !== undefined && (extension !== undefined || existsSync(join(folder, name, "__init__.py"))) ? name : [];
  });
}

/** Versions by normalized name. */
export function listDistributions(folder: string): [name: string, version: string | undefined][] {
  return listNames(folder).flatMap((entry): [string, string | undefined][] => {
    const [, name, version = ""] = entry.match(/^([^-]+)-([^-]+)(?:-.*)?\.(?:dist|egg)-info$/) ?? [];
    if (name === undefined) return [];
    return [[normalizeName(name), version === NO_VERSION || valid(version) === null ? undefined : version]];
  });
}
