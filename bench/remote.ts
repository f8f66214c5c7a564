/**
 * What `runtime serve` adds to a remote engine. The same client sends a prompt through it, and then the very request
 * that the engine got straight to the engine. Arguments narrow it: `vllm`, `chat`.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { startServer } from "./streaming/start.ts";

const TARGETS = { firstTokenMs: 5, streamPercent: 3 };
const PROMPT = "Count every token of this prompt, and then say one word many times. ".repeat(67);
/** 200 tokens a second is fast for one stream, and a slower engine would hide more. */
const PACE = { firstMs: 20, stepMs: 5 };
const [WARM_UPS, FIRST_TOKEN_PAIRS, STREAM_PAIRS, STREAM_TOKENS] = [100, 101, 5, 200];
/** What marks the first event that holds a token. */
const FIRST = { vllm: '"token_ids"', sglang: '"output_ids"', llamacpp: '" word"', chat: '" word"' };

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
const rounded = (value) => Number(value.toFixed(1));

async function timed(url, body, first) {
  const text = JSON.stringify(body);
  const startMs = performance.now();
  const sent = request(url, { method: "POST", headers: { "content-type": "application/json" } }).end(text);
  const [response] = await once(sent, "response");
  let [firstMs, all] = [undefined, ""];
  for await (const chunk of response) {
    all += chunk;
    if (firstMs === undefined && all.includes(first)) firstMs = performance.now() - startMs;
  }
  if (firstMs === undefined || all.includes("response.failed")) throw new Error(`${url} failed: ${all.slice(-500)}`);
  return { firstMs, streamMs: performance.now() - startMs };
}

async function startRuntime(kind, engineUrl) {
  const dataDir = mkdtempSync(join(tmpdir(), "runtime-bench-"));
  const flags = ["--engine", kind, "--engine-url", engineUrl, "--data-dir", dataDir, "--tools", "none", "--port", "0"];
  const child = spawn(process.execPath, ["dist/src/cli/main.js", "serve", "--json", ...flags], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  const [line] = await Promise.race([once(child.stdout, "data"), exited]);
  if (!Buffer.isBuffer(line)) throw new Error(`runtime serve ${flags.join(" ")} did not start.`);
  async function close() {
    child.kill();
    await exited;
    rmSync(dataDir, { recursive: true });
  }
  return { url: JSON.parse(line).url, close };
}

async function measure(engines, kind) {
  const runtime = await startRuntime(kind, engines.url[kind]);
  let asked = 0;
  async function pairs(count, pace) {
    await engines.ask("pace", pace);
    const results = [];
    while (results.length < count) {
      const body = { model: "gpt-oss-20b", input: `${asked++}. ${PROMPT}`, stream: true };
      const through = await timed(`${runtime.url}/v1/responses`, body, "response.output_text.delta");
      const call = await engines.ask("lastCall", kind);
      results.push({ through, direct: await timed(engines.url[kind] + call.path, call.body, FIRST[kind]) });
    }
    return results;
  }
  try {
    await pairs(WARM_UPS, { firstMs: 0, stepMs: 0, tokens: 4 });
    const short = await pairs(FIRST_TOKEN_PAIRS, { ...PACE, tokens: 2 });
    const long = await pairs(STREAM_PAIRS, { ...PACE, tokens: STREAM_TOKENS });
    const added = short.map(({ through, direct }) => through.firstMs - direct.firstMs);
    const percent = quantile(
      long.map(({ through, direct }) => 100 * (through.streamMs / direct.streamMs - 1)),
      0.5,
    );
    return {
      "direct first ms": rounded(
        quantile(
          short.map(({ direct }) => direct.firstMs),
          0.5,
        ),
      ),
      "added ms": rounded(quantile(added, 0.5)),
      "added ms, p90": rounded(quantile(added, 0.9)),
      "direct stream ms": rounded(
        quantile(
          long.map(({ direct }) => direct.streamMs),
          0.5,
        ),
      ),
      "added %": rounded(percent),
      targets: quantile(added, 0.5) < TARGETS.firstTokenMs && percent < TARGETS.streamPercent ? "met" : "MISSED",
    };
  } finally {
    await runtime.close();
  }
}

const named = Object.keys(FIRST).filter((kind) => process.argv.includes(kind));
const engines = await startServer("paced-engine");
const table = {};
try {
  for (const kind of named.length > 0 ? named : Object.keys(FIRST)) table[kind] = await measure(engines, kind);
} finally {
  await engines.close();
}
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}.`);
console.log(
  `Stand-in engines: a first token after ${PACE.firstMs} ms, then one every ${PACE.stepMs} ms. Prompts of about 1,000 tokens.`,
);
console.log(
  `Medians of ${FIRST_TOKEN_PAIRS} pairs for the first token, and of ${STREAM_PAIRS} for a stream of ${STREAM_TOKENS} tokens.`,
);
console.log(
  `Targets: under ${TARGETS.firstTokenMs} ms added to the first token, and under ${TARGETS.streamPercent}% to a stream.`,
);
console.table(table);
