/** The embedded sandbox below a real server, on default settings. It reads Linux's /proc. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { packagePath } from "../src/package-path.ts";
import { descendants, sum } from "../tools/sandbox/process-tree.ts";

const RUNS_AT_ONCE = 30;
const SPACED_RUNS = 20;
const SPACING_MS = 2000;
const SAMPLE_MS = 100;

async function startServer(dataDir) {
  const library = JSON.stringify(packagePath("dist/src/index.js"));
  const options = JSON.stringify({
    model: "demo",
    port: 0,
    logLevel: "error",
    dataDir,
    python: { sandbox: "embedded" },
  });
  const script = `const { serve } = await import(${library}); console.log((await serve(${options})).url);`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const [url] = await once(createInterface(child.stdout), "line");
  return { child, url };
}

/** A run whose container is kept afterwards, as the Responses API keeps it. Gives the time of its one call. */
async function timeCall(url) {
  const tools = [{ type: "code_interpreter", container: { type: "auto" } }];
  const response = await fetch(`${url}/v1/responses`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "demo", input: "What is 7351 * 482?", tools, temperature: 0 }),
  });
  const reply = await response.json();
  const call = reply.output?.find(({ type }) => type === "code_interpreter_call");
  if (call?.outputs[0].logs !== "3543182") throw new Error(JSON.stringify(reply));
  return reply.round_details[0].tool_ms;
}

/** A process's resident set counts in full the pages that it shares with others, such as deno's own code. */
function readResidentBytes(pid) {
  try {
    return 1024 * Number(readFileSync(`/proc/${pid}/status`, "latin1").match(/^VmRSS:\s*(\d+)/m)?.[1] ?? 0);
  } catch {
    return 0;
  }
}

async function measureBurst({ child, url }) {
  let peakBytes = 0;
  const sampling = setInterval(() => {
    peakBytes = Math.max(peakBytes, sum([child.pid, ...descendants(child.pid)].map(readResidentBytes)));
  }, SAMPLE_MS);
  const started = performance.now();
  await Promise.all(Array.from({ length: RUNS_AT_ONCE }, () => timeCall(url)));
  const seconds = (performance.now() - started) / 1000;
  // The spares are started again after the last run.
  await setTimeout(3000);
  clearInterval(sampling);
  return { peakBytes, seconds };
}

export async function measureLoad() {
  const dataDir = mkdtempSync(join(tmpdir(), "runtime-bench-"));
  const server = await startServer(dataDir);
  try {
    const spaced = Array.from({ length: SPACED_RUNS }, (_, at) =>
      setTimeout(at * SPACING_MS).then(() => timeCall(server.url)),
    );
    const firstCallsMs = await Promise.all(spaced);
    return { firstCallsMs, ...(await measureBurst(server)) };
  } finally {
    server.child.kill("SIGKILL");
    await once(server.child, "exit");
    rmSync(dataDir, { recursive: true });
  }
}
