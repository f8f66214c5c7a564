import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import manifest from "../../package.json";
import { packagePath } from "../../src/package-path.ts";
import { fillLedger, workedRun } from "../../test/support/store/rounds.ts";

const SIZES = [100_000, 1_000_000];
const YEAR_MS = 365 * 86_400_000;
/** Each with its target in seconds, if it has one. */
const COMMANDS = [
  ...["day", "key", "model", "run"].map((by) => [`usage --by ${by}`, 2]),
  ["audit verify", 30],
  ["audit export -o out.jsonl", 30],
  ["audit export -o out.csv", 30],
  ["audit verify out.jsonl", 30],
  ["audit verify out.csv", 30],
  ["audit export --format focus -o focus.csv", 30],
  ["audit reprice"],
  ["audit report -o report.html"],
];
const TARGET_MB = 300;

/** Linux's `maxRSS` starts from the size of the parent process, so its own high-water mark is read there. */
const PROBE = `
  import { existsSync, readFileSync, writeSync } from "node:fs";
  import { isMainThread } from "node:worker_threads";
  const status = "/proc/self/status";
  const peak = () => existsSync(status) ? readFileSync(status, "utf8").match(/VmHWM:\\s*(\\d+)/)[1] : process.resourceUsage().maxRSS;
  if (isMainThread) process.on("exit", () => writeSync(3, String(peak())));`;

/** Two-round runs of 20 keys and 3 models, spread over a year. */
function* history(rounds) {
  for (let run = 0; run < rounds / 2; run += 1) {
    yield* workedRun({
      run_id: `resp_${run.toString(16).padStart(12, "0")}${createHash("md5").update(String(run)).digest("hex").slice(12)}`,
      key: `key-${run % 20}`,
      model: ["gpt-oss-20b", "gpt-oss-120b", "demo"][run % 3],
      ended_at: new Date(Date.UTC(2030, 0) + (run * 2 * YEAR_MS) / rounds).toISOString(),
    });
  }
}

async function timed(folder, dataDir, command) {
  const args = ["--import", pathToFileURL(join(folder, "probe.mjs")).href, packagePath(manifest.bin.runtime)];
  const started = performance.now();
  const child = spawn(process.execPath, [...args, ...command.split(" "), "--data-dir", dataDir], {
    cwd: dataDir,
    stdio: ["ignore", "ignore", "pipe", "pipe"],
  });
  const [errors, kilobytes, [code]] = await Promise.all([
    text(child.stderr),
    text(child.stdio[3]),
    once(child, "close"),
  ]);
  if (code !== 0) throw new Error(`${command} ended with ${code}. ${errors}`);
  return { seconds: (performance.now() - started) / 1000, megabytes: Math.round((kilobytes * 1024) / 1e6) };
}

export async function measureCommands(folder) {
  writeFileSync(join(folder, "probe.mjs"), PROBE);
  const dataDirs = SIZES.map((rounds) => join(folder, String(rounds)));
  for (const [index, rounds] of SIZES.entries()) await fillLedger(dataDirs[index], history(rounds));
  const table = {};
  for (const [command, targetSeconds] of COMMANDS) {
    const runs = [];
    for (const dataDir of dataDirs) runs.push(await timed(folder, dataDir, command));
    const [small, large] = runs;
    const isMet = large.seconds <= targetSeconds && large.megabytes < TARGET_MB;
    table[command] = {
      "100,000: s": Number(small.seconds.toFixed(2)),
      "1,000,000: s": Number(large.seconds.toFixed(2)),
      ratio: Number((large.seconds / small.seconds).toFixed(1)),
      "peak MB": large.megabytes,
      target: targetSeconds === undefined ? "" : `${targetSeconds} s, ${TARGET_MB} MB: ${isMet ? "met" : "MISSED"}`,
    };
  }
  const bytes = Math.round(statSync(join(dataDirs[1], "runtime.sqlite")).size / SIZES[1]);
  console.log(`\nThe commands, start-up included. A round takes ${bytes} bytes on disk.`);
  console.table(table);
}
