/** What the server itself costs, with an engine that takes no time. Arguments narrow it: `stalls`, `Messages`. */
import { cpus } from "node:os";
import { APIS } from "./streaming/requests.ts";
import { measureStalls, REPEATS as STALL_REPEATS, STEP_MS } from "./streaming/stalls.ts";
import { measureThroughput, REPEATS, STREAMS, TOKENS } from "./streaming/throughput.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";
const TARGETS = { tokensPerSecond: 20_000, megabytes: 300, stallMs: 50 };

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const megabytes = (bytes) => Math.round(bytes / 1e6);
const verdict = (isMet) => (isMet ? "met" : "MISSED");

async function throughput(apis) {
  const table = {};
  for (const api of apis) {
    const runs = await measureThroughput(api);
    const rate = (server, kind) => Math.round(median(runs.map((run) => run[server][kind])));
    const ratio = (kind) => Number(median(runs.map(({ runtime, bare }) => runtime[kind] / bare[kind])).toFixed(2));
    const peak = (server) => megabytes(runs.at(-1)[server].peakBytes);
    table[api.name] = {
      "tok/s": rate("runtime", "perSecond"),
      "koa tok/s": rate("bare", "perSecond"),
      ratio: ratio("perSecond"),
      "tok/CPU s": rate("runtime", "perCpuSecond"),
      "koa tok/CPU s": rate("bare", "perCpuSecond"),
      "CPU ratio": ratio("perCpuSecond"),
      "peak MB": peak("runtime"),
      "koa MB": peak("bare"),
      targets: verdict(rate("runtime", "perSecond") >= TARGETS.tokensPerSecond && peak("runtime") < TARGETS.megabytes),
    };
  }
  console.log(
    `\n${STREAMS} streams of ${TOKENS} tokens, a write for each token. Medians of ${REPEATS} alternating runs.`,
  );
  console.log(`Targets: ${TARGETS.tokensPerSecond} tok/s or more, in under ${TARGETS.megabytes} MB.`);
  console.table(table);
}

async function stalls(apis) {
  const table = {};
  for (const api of apis) {
    const { results, peakBytes } = await measureStalls(api);
    for (const [prompt, runs] of Object.entries(results)) {
      const worst = (kind) => Math.max(...runs.map((run) => run[kind]));
      const shown = (kind) => `${median(runs.map((run) => run[kind])).toFixed(0)} / ${worst(kind).toFixed(0)}`;
      table[`${api.name}: ${prompt}`] = {
        "gap ms": shown("gapMs"),
        "busy ms": shown("busyMs"),
        "short request ms": shown("shortMs"),
        "peak MB": megabytes(peakBytes),
        target: verdict(worst("gapMs") <= TARGETS.stallMs),
      };
    }
  }
  console.log(
    `\nBeside a stream that gets a token every ${STEP_MS} ms. The median / the worst of ${STALL_REPEATS} runs.`,
  );
  console.log(`gap: the longest that its client waited. Target: ${TARGETS.stallMs} ms or less in every run.`);
  console.log("busy: the most CPU time that the event loop spent between two of its tokens.");
  console.log("short request: the slowest of the short requests that were made meanwhile, from start to end.");
  console.table(table);
}

function chosen(all) {
  const named = all.filter(({ name }) => process.argv.includes(name));
  return named.length > 0 ? named : all;
}

console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}.`);
for (const part of chosen([throughput, stalls])) await part(chosen(APIS));
