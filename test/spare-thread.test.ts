import { readdirSync } from "node:fs";
import { getPriority } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { startThread } from "../src/thread.ts";

const listPriorities = () => readdirSync("/proc/self/task").map((thread) => getPriority(Number(thread)));

test.runIf(process.platform === "linux")("a spare thread lowers its own priority, and no other's", async () => {
  const usual = getPriority();
  const countLowered = () => listPriorities().filter((priority) => priority > usual).length;
  const before = countLowered();
  const thread = await startThread("dist/src/store/sqlite/worker.js", null, "server_error", { isSpare: true });
  onTestFinished(() => thread.close());
  expect([countLowered(), getPriority()]).toEqual([before + 1, usual]);
});
