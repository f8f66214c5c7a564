import { finished } from "node:stream/promises";
import { framesOf, prepared, send } from "./requests.ts";
import { startServer } from "./start.ts";

export const STREAMS = 200;
export const TOKENS = 500;
export const REPEATS = 5;
const NEWLINE = 10;

/** Lines are counted and not parsed, so that the load generator is not what is measured. */
async function linesOf(server, asked) {
  let lines = 0;
  const reply = (await send(server, asked)).on("data", (bytes) => {
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) lines += 1;
  });
  await finished(reply);
  return lines;
}

async function load(server, asked, expectedLines) {
  const [before, startedMs] = [await server.ask("used"), performance.now()];
  const counts = await Promise.all(Array.from({ length: STREAMS }, () => linesOf(server, asked)));
  const [elapsedMs, after] = [performance.now() - startedMs, await server.ask("used")];
  const odd = counts.find((lines) => lines !== expectedLines);
  if (odd !== undefined) throw new Error(`A stream of ${asked.path} had ${odd} lines, not ${expectedLines}.`);
  const tokens = STREAMS * TOKENS;
  return {
    perSecond: (1000 * tokens) / elapsedMs,
    perCpuSecond: (1000 * tokens) / (after.cpuMs - before.cpuMs),
    peakBytes: after.peakBytes,
  };
}

/** Alternating runs of the runtime and of bare koa, which writes the frames of one of the runtime's replies. */
export async function measureThroughput(api) {
  const [runtime, bare] = [await startServer("runtime-server"), await startServer("bare-server")];
  try {
    const asked = prepared(api, ["Write a very long story about an otter."], TOKENS);
    const frames = await framesOf(runtime, asked);
    await bare.ask("setFrames", frames);
    const lines = frames.join("").split("\n").length - 1;
    const runs = [];
    for (let repeat = 0; repeat <= REPEATS; repeat += 1)
      runs.push({ runtime: await load(runtime, asked, lines), bare: await load(bare, asked, lines) });
    return runs.slice(1); // The first warms up.
  } finally {
    await Promise.all([runtime.close(), bare.close()]);
  }
}
