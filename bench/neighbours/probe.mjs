// Loaded into the server. It measures turns of the event loop in CPU time, which other processes cannot inflate.
import { readFileSync } from "node:fs";
import { getHeapStatistics } from "node:v8";

const readCpuMs = () =>
  process.platform === "linux"
    ? Number(readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]) / 1e6
    : performance.now();

let [lastMs, longestTurnMs, heapBytes] = [readCpuMs(), 0, 0];
setInterval(() => {
  const nowMs = readCpuMs();
  longestTurnMs = Math.max(longestTurnMs, nowMs - lastMs);
  heapBytes = Math.max(heapBytes, getHeapStatistics().used_heap_size);
  lastMs = nowMs;
}, 2).unref();

process.on("message", () => {
  const { user, system } = process.cpuUsage();
  process.send({ longestTurnMs, heapBytes, cpuMs: (user + system) / 1000 });
  [longestTurnMs, heapBytes] = [0, 0];
});
process.on("disconnect", () => process.kill(process.pid, "SIGTERM"));
