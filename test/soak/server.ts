/** The product's server, tokenizer thread, database and python sandbox, around an engine that counts what it produces. */
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate, setTimeout } from "node:timers/promises";
import { limitHeapGrowth } from "../../src/cli/heap.ts";
import { startTokenizer } from "../../src/model/tokenizer/tokenizer.ts";
import { createLog } from "../../src/runtime/assemble.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { serveEngine } from "../support/server.ts";
import { PRICE } from "../support/store/rounds.ts";

const WARM = 1;

limitHeapGrowth(); // As `runtime serve` does.
const tokenizer = await startTokenizer();
const idsOf = (text) =>
  tokenizer.encode(text.split(/(<\|\w+\|>)/).flatMap((part) => tokenizer.markers.get(part) ?? (part || [])));
const [[computes], [lingers], [product], [call]] = await Promise.all(
  [" compute", " linger", "391", "<|call|>"].map(idsOf),
);
const thought = "<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant";
const answer = await idsOf(`${thought}<|channel|>final<|message|>The river runs past the mill.<|return|>`);
const code = await idsOf(`${thought}<|channel|>analysis to=python<|message|>print(17 * 23)<|call|>`);

const produced = { rounds: 0, input: 0, cached: 0, output: 0, toolResults: 0 };
let generating = 0;
const engine = {
  contextTokens: 4096,
  /** A prompt that says "compute" gets a call, and one that says "linger" gets no end until its client leaves. */
  async *generate({ prompt, maxTokens }, signal) {
    if (signal.aborted) return;
    const calledAt = prompt.indexOf(call);
    const ids = (calledAt < 0 && prompt.includes(computes) ? code : answer).slice(0, maxTokens);
    const end = ids.length - Number(prompt.includes(lingers));
    const [cachedTokens, stride] = [Math.floor(prompt.length / 2), 2 + (produced.rounds % 7)];
    if (calledAt >= 0 && prompt.includes(product, calledAt)) produced.toolResults += 1;
    produced.rounds += 1;
    produced.input += prompt.length;
    produced.cached += cachedTokens;
    generating += 1;
    try {
      yield { type: "admitted", cachedTokens };
      for (let at = 0; at < end && !signal.aborted; at += stride) {
        await setImmediate();
        const chunk = ids.slice(at, Math.min(at + stride, end));
        produced.output += chunk.length;
        yield { type: "tokens", ids: chunk };
      }
      if (end < ids.length && !signal.aborted) await once(signal, "abort");
    } finally {
      generating -= 1;
    }
  },
  close: async () => {},
};

const python = new PythonTool({
  ...{ sandbox: "auto", executable: null, timeoutSeconds: 120, memoryMb: 1024, diskMb: 128, processes: 32 },
  ...{ outputCharacters: 16_000, sandboxes: 4, waitSeconds: 120, warm: WARM },
  packagesDir: `${process.argv[2]}/python`,
});
const sandbox = (await python.check()).match(/^\w+/)[0];
const { server, services } = await serveEngine({
  ...{ engine, tokenizer, python, dataDir: process.argv[2], log: createLog("info"), prices: () => PRICE },
  ...{ containers: { idleSeconds: 0.5 }, nowMs: () => performance.now() },
  ...{ bodyMb: 16, intake: { bodiesMb: null } },
});

const children = () =>
  readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ").filter(Boolean).length;
const sockets = () => process.getActiveResourcesInfo().filter((kind) => kind === "TCPSocketWrap").length;
const openRounds = async () =>
  (await services.database.read(services.database.sql.selectFrom("open_rounds").select("round"))).length;

/** Waits for the server to come to rest. One that has leaked something does not, and is measured all the same. */
async function measure() {
  for (let tries = 0; tries < 300; tries += 1) {
    await setTimeout(100);
    if (generating + sockets() + services.live.size + (await openRounds()) === 0 && children() === WARM) break;
  }
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  return {
    heapBytes: heapUsed + external,
    residentBytes: rss,
    descriptors: readdirSync("/proc/self/fd").length,
    handles: process.getActiveResourcesInfo().length,
    children: children(),
    openRounds: await openRounds(),
    produced,
  };
}

function readUsage() {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  return { processorMs: (userCPUTime + systemCPUTime) / 1000, peakResidentMb: Math.round(maxRSS / 1024) };
}

process.on("message", async (asked) => process.send(asked === "measure" ? await measure() : readUsage()));
process.on("disconnect", () => server.close().then(() => process.exit()));
process.send({ url: server.url, sandbox });
