import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import type { Duplex } from "node:stream";
import { type Layout, mountArguments } from "./mounts.ts";
import { ARCHITECTURES, seccompProgram } from "./seccomp.ts";

export interface Jail extends Layout {
  readonly command: readonly string[];
  readonly folder: string;
  readonly environment: Readonly<Record<string, string>>;
  /** What one process may allocate, and what all together may hold. */
  readonly memoryMb: number;
  /** Threads count too. */
  readonly processes: number;
}

export const SYSTEM_PATH: string = "/usr/local/bin:/usr/bin:/bin";
const NOBODY: number = 65534;
const OPEN_FILES: number = 256;
const SECCOMP_FD: number = 3;
const HANDSHAKE_FD: number = 4;

const AWAIT_IDS: string = `echo >&${HANDSHAKE_FD}; read _ <&${HANDSHAKE_FD} && exec "$@" ${HANDSHAKE_FD}<&-`;

/**
 * Root cannot be the guest, since no process limit binds it. Nor can bubblewrap start as another user, who could not
 * reach a Python or a Node under /root. So root sets the jail up, in a user namespace that holds every id, and the
 * guest then becomes nobody. That namespace also gives each jail its own count of processes.
 */
const AS_ROOT = {
  before: ["unshare", "--user", "sh", "-c", AWAIT_IDS, "sh"],
  options: ["CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP"].flatMap((capability) => ["--cap-add", capability]),
  inside: [
    "setpriv",
    `--reuid=${NOBODY}`,
    `--regid=${NOBODY}`,
    "--clear-groups",
    "--inh-caps=-all",
    "--bounding-set=-all",
  ],
};
const AS_USER: typeof AS_ROOT = { before: [], options: ["--unshare-user"], inside: [] };

/** Only a process outside the new namespace may give it more ids than one. */
function mapIds(child: ChildProcessWithoutNullStreams): void {
  const handshake = child.stdio[HANDSHAKE_FD] as Duplex;
  handshake.on("error", () => undefined);
  handshake.once("data", () => {
    try {
      for (const map of ["uid_map", "gid_map"]) {
        const identity = readFileSync(`/proc/self/${map}`, "utf8").replace(/(\d+) +\d+ +(\d+)/g, "$1 $1 $2");
        writeFileSync(`/proc/${child.pid}/${map}`, identity);
      }
      handshake.end("\n");
    } catch (error) {
      child.emit("error", error);
      handshake.end();
    }
  });
}

/** Throws, with the remedy, where it is plain without trying that no jail can be made. */
export function findBubblewrap(): string {
  const { platform, arch } = process;
  if (platform !== "linux" || !ARCHITECTURES.includes(arch))
    throw new Error(`bubblewrap needs Linux on x64 or arm64, and this is ${platform} on ${arch}. Use a Linux machine.`);
  if (!existsSync(`/proc/self/task/${process.pid}/children`))
    throw new Error("This kernel does not list a process's children. Use one built with CONFIG_PROC_CHILDREN.");
  const folders = (process.env.PATH ?? SYSTEM_PATH).split(delimiter).filter(isAbsolute);
  const path = folders.map((folder) => join(folder, "bwrap")).find(existsSync);
  if (path === undefined) throw new Error("There is no bwrap on PATH. Install bubblewrap: apt install bubblewrap.");
  return path;
}

/** Appends a remedy to the error of the first sandbox. `otherwise` is used when bubblewrap is not at fault. */
export function withRemedy({ message }: Error, otherwise: string): Error {
  const remedies: readonly (readonly [RegExp, string])[] = [
    [/Unknown option/, "Install bubblewrap 0.8 or later."],
    [/(spawn|execvp|execute) (unshare|setpriv|prlimit)/, "Install util-linux."],
    [
      /namespace|unshare|[ug]id.map|RTM_NEWADDR|mount proc|slave|setres[ug]id/,
      "Allow user namespaces: on Ubuntu with an AppArmor profile for bwrap, in a container with its security options.",
    ],
  ];
  return new Error(`${message} ${remedies.find(([sign]) => sign.test(message))?.[1] ?? otherwise}`);
}

export function spawnJail(bubblewrap: string, jail: Jail): ChildProcessWithoutNullStreams {
  const isRoot = process.getuid?.() === 0;
  const { before, options, inside } = isRoot ? AS_ROOT : AS_USER;
  // bubblewrap's own first process counts against an ordinary user.
  const processes = jail.processes + (isRoot ? 0 : 1);
  const [program = "", ...args] = [
    ...[...before, bubblewrap, "--cap-drop", "ALL", ...options],
    ...["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    ...["--hostname", "sandbox", "--die-with-parent", "--new-session", "--seccomp", String(SECCOMP_FD), "--clearenv"],
    ...Object.entries({ PATH: SYSTEM_PATH, ...jail.environment }).flatMap((variable) => ["--setenv", ...variable]),
    ...[...mountArguments(jail), "--chdir", jail.folder, "--", ...inside],
    // Unlike a limit on address space, this one leaves out libraries, and what allocators only reserve.
    ...["prlimit", `--data=${jail.memoryMb * 2 ** 20}`, `--nproc=${processes}`, `--nofile=${OPEN_FILES}`, "--core=0"],
    ...["--", ...jail.command],
  ];
  const child = spawn(program, args, {
    cwd: "/",
    // bubblewrap's own environment can be read from inside.
    env: { PATH: SYSTEM_PATH },
    stdio: Array.from({ length: 1 + (isRoot ? HANDSHAKE_FD : SECCOMP_FD) }, () => "pipe"),
    // In its own process group, a sandbox is not hit by the Ctrl-C that is meant for the runtime.
    detached: true,
  }) as ChildProcessWithoutNullStreams;
  // A failure to spawn is an event, and where file descriptors ran out there are no streams to report it by.
  child.on("error", () => undefined);
  if (child.stdio === undefined) throw new Error("No process can be started: too many files are open.");
  (child.stdio[SECCOMP_FD] as Duplex)
    .on("error", () => undefined)
    .end(seccompProgram())
    .resume();
  if (isRoot) mapIds(child);
  return child;
}
