import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { bundle } from "../support/bundle.ts";

/** Runs `seeds` seeds from `seed` on, against the built product, with `bug` planted in it if there is one. */
export async function launch({ seed, seeds, traces, bug, onSeed }) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-simulation-"));
  try {
    const script = join(folder, "simulation.mjs");
    await bundle("test/simulation/process.ts", script);
    const job = JSON.stringify({ seed, seeds, traces, bug: bug?.name });
    const args = ["--max-semi-space-size=64", script, job];
    const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
    const closed = once(child, "close");
    const results = [];
    for await (const line of createInterface(child.stdout)) {
      results.push(JSON.parse(line));
      onSeed?.(results.at(-1));
    }
    const [code, signal] = await closed;
    if (code !== 0) throw new Error(`The simulation died (${signal ?? code}) at seed ${seed + results.length}.`);
    return results;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** How often each fault was injected, over all the seeds. */
export function seenIn(results) {
  const totals = {};
  for (const { seen } of results) for (const what in seen) totals[what] = (totals[what] ?? 0) + seen[what];
  return Object.fromEntries(Object.entries(totals).sort());
}
