import { once } from "node:events";
import { join } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { bundle } from "../support/bundle.ts";
import { temporaryFolder } from "../support/files.ts";
import { expectEntered, startServer, watchRun } from "../support/load.ts";
import { slowTest } from "../support/slow.ts";
import { commandsOn } from "../support/store/ledger.ts";

const KILLS = 100;
const CLIENTS = 8;

/** Asks again and again until the server has gone. */
async function load(server, seen, onEvent) {
  try {
    for (;;) await watchRun(server, seen, onEvent);
  } catch (error) {
    if (!server.child.killed) throw error;
  }
}

slowTest(
  `through ${KILLS} kills under load, every round that a client saw end is entered exactly once`,
  async () => {
    const { dataDir, runtime, json } = commandsOn(temporaryFolder());
    const script = join(dataDir, "server.mjs");
    await bundle("test/support/servers/example-server.ts", script);
    const [seen, seenOfSurvivor] = [new Set(), new Set()];
    // A second process shares the file all along, and must lose nothing.
    const survivor = await startServer(script, dataDir);
    const surviving = load(survivor, seenOfSurvivor, () => {});

    for (let eventsLeft of fc.sample(fc.integer({ min: 1, max: 1500 }), KILLS)) {
      const server = await startServer(script, dataDir);
      const onEvent = () => --eventsLeft === 0 && server.child.kill("SIGKILL");
      await Promise.all([
        once(server.child, "exit"),
        ...Array.from({ length: CLIENTS }, () => load(server, seen, onEvent)),
      ]);
    }
    const finished = [...seenOfSurvivor].slice(0, -1);
    survivor.child.kill("SIGKILL");
    await Promise.all([surviving, once(survivor.child, "exit")]);

    const entries = (await runtime("audit", "export")).stdout.trim().split("\n").map(JSON.parse);
    expectEntered([...seen, ...finished], entries);
    expect(Math.min(seen.size, finished.length)).toBeGreaterThan(KILLS);
    expect(entries.some(({ outcome }) => outcome === "interrupted")).toBe(true);
    expect(await json("audit", "verify")).toMatchObject({ ok: true, entries: entries.length });
  },
  1_800_000,
);
