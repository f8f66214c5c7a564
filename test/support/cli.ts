import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import manifest from "../../package.json";
import { packagePath } from "../../src/package-path.ts";
import { runInProcess } from "./in-process.ts";
import { isSlowTier } from "./slow.ts";

export function start(args, env = {}) {
  const child = spawn(process.execPath, [packagePath(manifest.bin.runtime), ...args], {
    env: { ...process.env, ...env },
  });
  onTestFinished(() => child.kill("SIGKILL"));
  return child;
}

/** The built `runtime` command, to its end. */
export async function runBuilt(args, { input = "", env } = {}) {
  const child = start(args, env);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { stdout, stderr, code };
}

/** For a test of what a command does. The slow tier gives each a process of its own, as users do. */
export const run = isSlowTier ? runBuilt : runInProcess;

/** What `run` gives for a refusal. */
export const oneLine = (pattern) => ({
  code: 1,
  stdout: "",
  stderr: expect.stringMatching(new RegExp(`^error: .*${pattern.source}.*\n$`)),
});
