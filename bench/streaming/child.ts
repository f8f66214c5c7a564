import { readFileSync } from "node:fs";

/** Linux's `maxRSS` starts from the size of the parent process, so its own high-water mark is read there. */
const peakKilobytes = () =>
  process.platform === "linux"
    ? Number(readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1])
    : process.resourceUsage().maxRSS;

/** Of the whole process, its threads included. */
function used() {
  const { user, system } = process.cpuUsage();
  return { cpuMs: (user + system) / 1000, peakBytes: 1024 * peakKilobytes() };
}

/** A server's side of `startServer`. */
export function answerParent(url, commands) {
  process.on("message", async ([name, argument]) => process.send([await { ...commands, used }[name](argument)]));
  process.on("disconnect", () => process.exit());
  process.send([url]);
}
