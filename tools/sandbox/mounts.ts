/** The file system that a jail sees: a list of what programs need, read-only, and some folders in memory. */
import { existsSync, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { orUndefined } from "../or-undefined.ts";

export interface Secrets {
  /** The host's files and folders that must not show, even where they lie in a folder that does. */
  readonly hidden?: readonly string[];
}

export interface Layout extends Secrets {
  /** Read-only mounts besides the system's programs and libraries. Maps a path in the jail to the host's path. */
  readonly readable: Readonly<Record<string, string>>;
  /** Symbolic links. Maps a path in the jail to its target. */
  readonly links?: Readonly<Record<string, string>>;
  /** Each is empty at first, and holds up to `megabytes`. */
  readonly writable?: { readonly folders: readonly string[]; readonly megabytes: number };
}

type Bind = readonly [inside: string, host: string];

const PROGRAM_FOLDERS: readonly string[] = ["bin", "sbin", "lib", "lib64"];
/** Not the whole of /usr, since applications are often deployed to /usr/src, and keep settings in /usr/local/etc. */
const SYSTEM: readonly string[] = [
  ...["", "/usr", "/usr/local"].flatMap((prefix) => PROGRAM_FOLDERS.map((name) => `${prefix}/${name}`)),
  ...["/usr/libexec", "/usr/share", "/usr/local/share", "/etc/alternatives", "/etc/ld.so.cache"],
];

const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(`${folder}/`);
const isBelow = (path: string, folder: string): boolean => path.startsWith(`${folder}/`);

// The parents that bubblewrap would make by itself are closed to other users.
const bind = ([inside, host]: Bind): string[] => ["--dir", dirname(inside), "--ro-bind", host, inside];
const link = (path: string, target: string): string[] => ["--dir", dirname(path), "--symlink", target, path];

function systemMount(path: string): string[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats === undefined) return [];
  return stats.isSymbolicLink() ? link(path, readlinkSync(path)) : bind([path, path]);
}

/** Empty where there is no such path. A container's user often has no home. */
const tryRealPath = (find: () => string): string[] => orUndefined(() => [realpathSync(find())]) ?? [];

/** Its parent may be a link, as /usr/local is to /var/usrlocal on Fedora CoreOS. */
function systemBind(path: string): Bind {
  const [parent = dirname(path)] = tryRealPath(() => dirname(path));
  return [path, join(parent, basename(path))];
}

interface PrivatePath {
  readonly path: string;
  readonly isFolder: boolean;
}

/** The paths in the jail at which a bind mount would expose a `hidden` path, or the home or working folder. */
function findPrivatePaths(binds: readonly Bind[], hidden: readonly string[]): PrivatePath[] {
  const folders = [homedir, process.cwd].flatMap(tryRealPath);
  const secrets = hidden.flatMap((path) => tryRealPath(() => path));
  const places = new Map(
    binds.flatMap(([inside, host]) =>
      [...folders.filter((it) => isBelow(it, host)), ...secrets.filter((it) => isWithin(it, host))].map((real) => [
        inside + real.slice(host.length),
        real,
      ]),
    ),
  );
  return [...places]
    .filter(([path]) => ![...places.keys()].some((other) => isBelow(path, other)))
    .map(([path, real]) => ({ path, isFolder: statSync(real).isDirectory() }));
}

export function mountArguments({ readable, links = {}, writable, hidden = [] }: Layout): string[] {
  const wanted = Object.entries(readable)
    .filter(([, host]) => existsSync(host))
    .map(([inside, host]): Bind => [inside, realpathSync(host)]);
  const binds = wanted.filter(([inside]) => !SYSTEM.some((folder) => isWithin(inside, folder)));
  const all = [...SYSTEM.map(systemBind), ...binds];
  const places = findPrivatePaths(all, hidden);
  const covered = places.filter(({ isFolder }) => isFolder).map(({ path }) => path);
  const isCovered = (path: string): boolean => covered.some((folder) => isBelow(path, folder));
  const isShown = (path: string): boolean => !isCovered(path) && all.some(([inside]) => isWithin(path, inside));
  const size = String((writable?.megabytes ?? 0) * 2 ** 20);
  return [
    ...SYSTEM.flatMap(systemMount),
    ...["--proc", "/proc", "--dev", "/dev"],
    ...(writable?.folders ?? []).flatMap((path) => ["--dir", path, "--perms", "0777", "--size", size, "--tmpfs", path]),
    ...binds.flatMap(bind),
    ...places.flatMap(({ path, isFolder }) => (isFolder ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path])),
    // What is asked for by name is wanted even inside a covered folder, as a project's venv is.
    ...wanted.filter(([inside]) => isCovered(inside)).flatMap(bind),
    ...Object.entries(links).flatMap(([path, target]) => (isShown(path) ? [] : link(path, target))),
    // A writable /proc would let one process write into the memory of another.
    ...[...covered, "/proc", "/dev", "/"].flatMap((folder) => ["--remount-ro", folder]),
  ];
}
