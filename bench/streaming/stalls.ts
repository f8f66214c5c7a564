import { once } from "node:events";
import { readFileSync } from "node:fs";
import { globSync } from "tinyglobby";
import { packagePath } from "../../src/package-path.ts";
import { framesOf, prepared, send } from "./requests.ts";
import { startServer } from "./start.ts";

export const STEP_MS = 2;
export const REPEATS = 5;
const PROMPT_CHARACTERS = 2 ** 20;
const SHORT_TOKENS = 5;

/** Prose and code, as an agent would send. */
const corpus = globSync(["docs/*.md", "src/**/*.ts"], { cwd: packagePath("."), absolute: true })
  .sort()
  .map((file) => readFileSync(file, "utf8"))
  .join("\n");

const split = (text, count) =>
  Array.from({ length: count }, (_, index) =>
    text.slice((index * text.length) / count, ((index + 1) * text.length) / count),
  );

const megabyte = "".padEnd(PROMPT_CHARACTERS, corpus);
const PROMPTS = {
  // What the machine does to a stream by itself.
  "no large prompt": undefined,
  "1 MB, one message": [megabyte],
  "1 MB, 2,000 messages": split(megabyte, 2000),
};

/** One stream runs, and short requests follow one another, while `work` is done. */
async function disturbed(server, api, work) {
  const stream = await send(server, prepared(api, ["Go on."], 1_000_000));
  await once(stream, "data");
  await server.ask("restart", STEP_MS);
  let [lastMs, gapMs, shortMs, isWorking] = [performance.now(), 0, 0, true];
  stream.on("data", () => {
    gapMs = Math.max(gapMs, performance.now() - lastMs);
    lastMs = performance.now();
  });
  const askShort = async () => {
    while (isWorking) {
      const startedMs = performance.now();
      await framesOf(server, prepared(api, ["Hi"], SHORT_TOKENS));
      shortMs = Math.max(shortMs, performance.now() - startedMs);
    }
  };
  const working = work().finally(() => {
    isWorking = false;
  });
  await Promise.all([working, askShort()]);
  const busyMs = await server.ask("restart", STEP_MS);
  stream.destroy();
  return { gapMs: Math.max(gapMs, performance.now() - lastMs), busyMs, shortMs };
}

/** For each kind of prompt, what every one of its sendings did to the others. */
export async function measureStalls(api) {
  const server = await startServer("runtime-server");
  try {
    await server.ask("restart", STEP_MS);
    await framesOf(server, prepared(api, ["Warm up."], 100));
    const results = {};
    for (const [name, texts] of Object.entries(PROMPTS)) {
      const asked = texts ? prepared(api, texts, SHORT_TOKENS) : prepared(api, ["Hi"], 200);
      results[name] = [];
      for (let repeat = 0; repeat < REPEATS; repeat += 1)
        results[name].push(await disturbed(server, api, () => framesOf(server, asked)));
    }
    return { results, peakBytes: (await server.ask("used")).peakBytes };
  } finally {
    await server.close();
  }
}
