/** A thread that ends its reader, however busy that is, when it grows too large or the runtime has gone. */
import { workerData } from "node:worker_threads";

const INTERVAL_MS: number = 25;
const { limitBytes, parent }: { limitBytes: number; parent: number } = workerData;

setInterval(() => {
  if (process.memoryUsage.rss() > limitBytes || process.ppid !== parent) process.kill(process.pid, "SIGKILL");
}, INTERVAL_MS);
