/** A jail's processes, through /proc. One that exits while it is being read counts as zero. */
import { readdirSync, readFileSync, statfsSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setPriority } from "node:os";
import { basename } from "node:path";
import { orUndefined } from "../or-undefined.ts";

const MS_PER_TICK: number = 10;
/** About what the kernel spends on a file, even an empty one. */
const BYTES_PER_INODE: number = 1024;

const read = (path: string): string => orUndefined(() => readFileSync(path, "latin1")) ?? "";
const listThreads = (pid: number): string[] =>
  (orUndefined(() => readdirSync(`/proc/${pid}/task`)) ?? []).map((id) => `/proc/${pid}/task/${id}`);
const parseBytes = (text: string, field: string): number | undefined => {
  const kilobytes = text.match(new RegExp(`^${field}:\\s*(\\d+)`, "m"))?.[1];
  return kilobytes === undefined ? undefined : 1024 * Number(kilobytes);
};
export const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

/** Parents first. None can leave the tree, since orphans go to the first process of their namespace. */
export function descendants(pid: number): number[] {
  const children = listThreads(pid).flatMap((thread) => read(`${thread}/children`).match(/\d+/g) ?? []);
  return children.map(Number).flatMap((child) => [child, ...descendants(child)]);
}

export function signalAll(pids: readonly number[], signal: NodeJS.Signals): void {
  for (const pid of pids) orUndefined(() => process.kill(pid, signal));
}

/** Includes the CPU time of the children that it has waited for. */
export function readCpuMs(pid: number): number {
  const stat = read(`/proc/${pid}/stat`);
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return MS_PER_TICK * sum(afterName.slice(11, 15).map(Number));
}

/** Quick, but a page that processes share after a fork counts for each. Libraries are left out. */
export function readRssBytes(pid: number): number {
  // A process whose first thread has ended shows its memory only under the others.
  for (const thread of listThreads(pid)) {
    const status = read(`${thread}/status`);
    const sizes = ["RssAnon", "RssShmem", "VmSwap", "VmPTE"].flatMap((field) => parseBytes(status, field) ?? []);
    if (sizes.length > 0) return sum(sizes);
  }
  return 0;
}

/** Slow, and divides each shared page among its holders. */
export async function readPssBytes(pid: number): Promise<number> {
  const rollup = await readFile(`/proc/${pid}/smaps_rollup`, "latin1").catch(() => "");
  const sizes = ["Pss_Anon", "Pss_Shmem", "SwapPss"].flatMap((field) => parseBytes(rollup, field) ?? []);
  return sizes.length > 0 ? sum(sizes) : readRssBytes(pid);
}

/** The memory of a tmpfs. Its size limits what its files hold, and not how many there are. */
export function measureFolder(pid: number, folder: string): { inodeBytes: number; contentBytes: number } {
  const stats = orUndefined(() => statfsSync(`/proc/${pid}/root${folder}`));
  if (stats === undefined) return { inodeBytes: 0, contentBytes: 0 };
  return {
    inodeBytes: BYTES_PER_INODE * (stats.files - stats.ffree),
    contentBytes: stats.bsize * (stats.blocks - stats.bfree),
  };
}

/** Threads and children that it starts later inherit the value. */
export function setNice(pid: number, nice: number): void {
  for (const thread of listThreads(pid)) orUndefined(() => setPriority(Number(basename(thread)), nice));
}

/**
 * Where the kernel groups processes by session, it divides the CPU among the groups first. Returns whether that is done,
 * since the kernel takes only ten such changes a second from ordinary users.
 */
export function setGroupNice(pid: number, nice: number): boolean {
  try {
    writeFileSync(`/proc/${pid}/autogroup`, String(nice));
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "EAGAIN";
  }
}
