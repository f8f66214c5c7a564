import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { Agent } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { verify } from "../../src/audit/verify.ts";
import { LedgerReader } from "../../src/store/ledger-reader.ts";
import { openDatabase } from "../../src/store/open.ts";
import { countsInLedger } from "../simulation/wire.ts";
import { bundle } from "../support/bundle.ts";
import { planOf, send } from "./client.ts";

const CLIENTS = 32;
const MIB = 2 ** 20;
/** How far the last stage may be above the one that ends the warm-up. At 100,000 runs the first is 60 bytes a run. */
const ALLOWED_GROWTH = { heapBytes: 4 * MIB, residentBytes: 48 * MIB, descriptors: 0, handles: 0, children: 0 };

export async function startServer(folder) {
  const [script, logPath] = [join(folder, "server.mjs"), join(folder, "log")];
  await bundle("test/soak/server.ts", script);
  const log = openSync(logPath, "w");
  const child = fork(script, [folder], {
    execArgv: ["--expose-gc", "--max-old-space-size=1024"],
    stdio: ["ignore", "inherit", log, "ipc"],
  });
  closeSync(log);
  const exited = once(child, "exit");
  const died = exited.then(() => {
    throw new Error(`The server ended. Its log ends with:\n${readFileSync(logPath, "utf8").slice(-2000)}`);
  });
  const reply = async () => (await Promise.race([once(child, "message"), died]))[0];
  return {
    ...(await reply()),
    measure: () => child.send("measure") && reply(),
    usage: () => (child.connected ? child.send("usage", () => {}) && reply() : died),
    async close() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}

async function load(url, first, end, tally) {
  const agent = new Agent({ keepAlive: true });
  let next = first;
  const client = async () => {
    while (next < end) {
      const plan = planOf(next++);
      const reply = await send(url, agent, plan);
      if (plan.hangsUp) tally.hangUps += 1;
      else {
        assert.ok(reply.counts && !reply.error, `${plan.text} ended without usage, or with an error: ${reply.error}`);
        tally.reported.set(reply.id, reply.counts);
        tally.computed += Number(plan.computes);
      }
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client)).finally(() => agent.destroy());
}

async function checkLedger(folder, { toolResults: _, ...produced }, reported) {
  const database = await openDatabase(folder);
  try {
    const reader = new LedgerReader(database);
    assert.equal((await verify(reader.entries(), { filter: {} })).fault, null);
    const [entered, runs] = [{ rounds: 0, input: 0, cached: 0, output: 0 }, new Map()];
    let cancelled = 0;
    for await (const page of reader.entries()) {
      for (const entry of page) {
        entered.rounds += 1;
        entered.input += entry.input_tokens;
        entered.cached += entry.cached_tokens;
        entered.output += entry.output_tokens;
        cancelled += Number(entry.outcome === "cancelled");
        runs.set(entry.run_id, [...(runs.get(entry.run_id) ?? []), entry]);
      }
    }
    assert.deepEqual(entered, produced);
    for (const [id, counts] of reported) assert.deepEqual(counts, countsInLedger(runs.get(id) ?? []));
    return { ...entered, cancelled };
  } finally {
    await database.close();
  }
}

/** Throws at the first check that fails. The server is measured at rest after each stage. */
export async function soak({ runs, stages, onStage = () => {} }) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-soak-"));
  try {
    const server = await startServer(folder);
    const [tally, samples] = [{ hangUps: 0, computed: 0, reported: new Map() }, []];
    try {
      for (let stage = 1; stage <= stages; stage += 1) {
        const [first, end] = [stage - 1, stage].map((done) => Math.round((runs * done) / stages));
        await load(server.url, first, end, tally);
        samples.push(await server.measure());
        onStage(end, samples.at(-1));
        assert.equal(samples.at(-1).openRounds, 0, "Rounds are open on a server at rest.");
      }
    } finally {
      await server.close();
    }
    const [warm, last] = [samples[Math.ceil(0.3 * stages) - 1], samples.at(-1)];
    const ledger = await checkLedger(folder, last.produced, tally.reported);
    const { toolResults } = last.produced;
    assert.ok(toolResults >= tally.computed, `Only ${toolResults} of ${tally.computed} calls gave the right result.`);
    for (const [figure, allowed] of Object.entries(ALLOWED_GROWTH))
      assert.ok(last[figure] - warm[figure] <= allowed, `${figure} grew from ${warm[figure]} to ${last[figure]}.`);
    return { runs, hangUps: tally.hangUps, replies: tally.reported.size, sandbox: server.sandbox, toolResults, ledger };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
