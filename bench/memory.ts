/**
 * The peak resident memory of `runtime chat` on the CPU, beside its plan. The prompt fills most of the context, and
 * random weights write on to its end, so the whole cache is used. It fails if the peak is above the plan. Settings come
 * from the RUNTIME_ variables. Linux only.
 *
 *   npx tsx bench/memory.ts [--layers 2] [--context 2048] [--model FOLDER]
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import prettyBytes from "pretty-bytes";
import { packagePath } from "../src/package-path.ts";
import { TOKENIZER_JSON, writeRandomCheckpoint } from "../test/support/models/random-checkpoint.ts";

/** For the system prompt and the reply. */
const SPARE_TOKENS = 600;
const { values: flags } = parseArgs({
  options: {
    layers: { type: "string", default: "2" },
    context: { type: "string", default: "2048" },
    model: { type: "string" },
  },
});
const home = mkdtempSync(join(tmpdir(), "memory-bench-"));

async function randomModel() {
  const folder = join(home, "checkpoint");
  await writeRandomCheckpoint(folder, { layers: Number(flags.layers) });
  writeFileSync(join(folder, "tokenizer.json"), TOKENIZER_JSON);
  return folder;
}

/** Linux keeps the highest resident size, but only while the process lives. Anonymous memory has to be sampled. */
function watchPeaks({ pid }) {
  const peaks = { VmHWM: 0, RssAnon: 0 };
  const timer = setInterval(() => {
    for (const [, name, kibibytes] of readFileSync(`/proc/${pid}/status`, "utf8").matchAll(/(VmHWM|RssAnon):\s+(\d+)/g))
      peaks[name] = Math.max(peaks[name], 1024 * kibibytes);
  }, 20);
  return () => {
    clearInterval(timer);
    return { peakBytes: peaks.VmHWM, anonymousBytes: peaks.RssAnon };
  };
}

try {
  const model = flags.model ?? (await randomModel());
  const args = ["chat", "--model", model, "--device", "cpu", "--context", flags.context, "--json"];
  const env = { ...process.env, RUNTIME_LOG_LEVEL: "info", RUNTIME_DATA_DIR: home, RUNTIME_MODELS_DIR: home };
  const chat = spawn(process.execPath, [packagePath("dist/src/cli/main.js"), ...args], { env });
  const stopWatching = watchPeaks(chat);
  // Each number, with the space before it, is two tokens.
  chat.stdin.end(Array.from({ length: (flags.context - SPARE_TOKENS) / 2 }, (_, at) => (at * 37) % 1000).join(" "));
  const printed = Promise.all([text(chat.stdout), text(chat.stderr)]);
  await once(chat, "exit");
  const { peakBytes, anonymousBytes } = stopWatching();
  const [reply, log] = await printed;
  if (reply === "") throw new Error(log);

  const { placement } = JSON.parse(log.split("\n").find((line) => line.includes('"placement"')));
  const { input_tokens, output_tokens } = JSON.parse(reply).usage;
  const { weight_bytes, cache_bytes, working_bytes } = placement;
  const plannedBytes = weight_bytes + cache_bytes + working_bytes;
  const size = (bytes) => prettyBytes(bytes, { maximumFractionDigits: 2 });
  console.log(`${input_tokens} tokens in and ${output_tokens} out, in a context of ${flags.context}.`);
  console.log(`Planned: weights ${size(weight_bytes)}, cache ${size(cache_bytes)}, work ${size(working_bytes)}.`);
  console.log(
    `Peak ${size(peakBytes)}: ${(peakBytes / plannedBytes).toFixed(3)} of the planned ${size(plannedBytes)}.`,
  );
  console.log(`At most ${size(anonymousBytes)} was anonymous. The rest is mapped from files.`);
  if (peakBytes > plannedBytes) process.exitCode = 1;
} finally {
  rmSync(home, { recursive: true });
}
