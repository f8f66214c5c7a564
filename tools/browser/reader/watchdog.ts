/** A thread that kills the reader process, however busy, when it uses too much memory or its parent has exited. */
import { workerData } from "node:worker_threads";

const INTERVAL_MS: number = 25;
const { limitBytes, parent }: { limitBytes: number; parent: number } = workerData;

setInterval(() => {
  if (process.memoryUsage.rss() > limitBytes || process.ppid !== parent) process.kill(process.pid, "SIGKILL");
}, INTERVAL_MS);
