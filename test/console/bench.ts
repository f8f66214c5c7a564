/**
 * How long the console takes to open a run of 200 rounds, and its views on a large ledger, in Chromium.
 * `npm run build && npx tsx test/console/bench.ts [ENTRIES]`. It takes a million entries unless told otherwise.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { pino } from "pino";
import * as o200k from "../support/models/o200k.ts";
import { scriptedEngine, scriptedTool } from "../support/scripted-engine.ts";
import { serveEngine } from "../support/server.ts";
import { fillLedger, PRICE, workedRun } from "../support/store/rounds.ts";
import { launchChromium, openConsole } from "./chromium.ts";

const ENTRIES = Number(process.argv[2] ?? 1_000_000);
const ROUNDS = 200;
const SPAN_MS = 29 * 86_400_000;

/** Two-round runs of 20 keys, 1,000 users and 3 models. All lie in the 30 days that Usage opens on. */
function* history() {
  const startMs = Date.now() - SPAN_MS;
  for (let run = 0; run < ENTRIES / 2; run += 1) {
    yield* workedRun({
      run_id: `resp_${run.toString(16).padStart(32, "0")}`,
      ...{ key: `key-${run % 20}`, end_user: `user-${run % 1000}`, project: `project-${run % 5}` },
      model: ["gpt-oss-20b", "gpt-oss-120b", "demo"][run % 3],
      ended_at: new Date(startMs + (run * 2 * SPAN_MS) / ENTRIES).toISOString(),
    });
  }
}

/** Each call adds about 500 tokens, so the last prompt has about 100,000. */
function serveLongRun(dataDir) {
  let made = 0;
  const script = () =>
    ++made < ROUNDS
      ? `<|channel|>analysis<|message|>Step ${made}.<|end|><|start|>assistant<|channel|>analysis to=python<|message|>step(${made})<|call|>`
      : "<|channel|>final<|message|>Done.<|return|>";
  return serveEngine({
    ...{ dataDir, tokenizer: o200k.tokenizer, log: pino({ level: "silent" }), prices: () => PRICE },
    engine: scriptedEngine(script, { idsOf: o200k.ids, contextTokens: 131_072 }),
    python: scriptedTool("word ".repeat(470)),
    limits: { rounds: ROUNDS + 1, toolCalls: ROUNDS },
  });
}

const table = {};

async function measure(name, work) {
  const delay = monitorEventLoopDelay();
  delay.enable();
  const startedMs = performance.now();
  await work();
  const seconds = Number(((performance.now() - startedMs) / 1000).toFixed(2));
  delay.disable();
  table[name] = { seconds, "longest stall of the event loop, ms": Math.round(delay.max / 1e6) };
}

const dataDir = mkdtempSync(join(tmpdir(), "runtime-bench-"));
await fillLedger(dataDir, history());
const { server, services } = await serveLongRun(dataDir);
const browser = await launchChromium();
try {
  const post = async (path, body) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    return (await fetch(`${server.url}/v1/${path}`, init)).json();
  };
  const { id, usage } = await post("responses", { input: "Go.", tools: [{ type: "code_interpreter" }] });
  if (usage.rounds.length !== ROUNDS) throw new Error(`The run has ${usage.rounds.length} rounds.`);
  await measure("Adding up the ledger, once after an upgrade", async () => {
    while (!(await services.auditor.updateSums()));
  });

  const { page } = await openConsole(browser, server.url);
  for (const [name, fragment, selector] of [
    [`A run of ${ROUNDS} rounds`, `runs/${id}`, ".tokens"],
    ["Runs", "runs", ".rows"],
    ["Runs, with a filter that none matches", "runs?has=failure", ".page .empty"],
    ["Usage", "usage", ".chart"],
    ["Usage by user", "usage?by=user", ".chart"],
  ]) {
    await page.goto("about:blank");
    await measure(name, async () => {
      await page.goto(`${server.url}/console#/${fragment}`);
      await page.locator(selector).first().waitFor({ timeout: 0 });
    });
  }
  await page.close();
  await measure("Verifying, on request", async () => {
    const { entries, fault } = await post("usage/verify", {});
    if (fault !== null || entries !== ENTRIES + ROUNDS) throw new Error(`It verified ${entries} entries.`);
  });
  console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}, ${ENTRIES} entries.`);
  console.table(table);
} finally {
  await browser.close();
  await server.close();
  await o200k.tokenizer.close();
  rmSync(dataDir, { recursive: true, force: true });
}
