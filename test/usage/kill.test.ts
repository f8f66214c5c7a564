import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import fc from "fast-check";
import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { bundle } from "../support/bundle.ts";
import { temporaryFolder } from "../support/files.ts";
import { commandsOn } from "../support/ledger.ts";
import { WORKED } from "../support/line-tokenizer.ts";

const KILLS = process.env.TEST_SLOW ? 100 : 5;
const CLIENTS = 8;
/** The first event that shows a client that the round is over. */
const ENDINGS = { "response.code_interpreter_call_code.done": 1, "response.output_text.done": 2 };
const BILLS = { 1: [80, 25, "11100000"], 2: [120, 10, "12000000"] };

async function startServer(script, dataDir) {
  const child = fork(script, [dataDir], { execArgv: [] });
  onTestFinished(() => child.kill("SIGKILL"));
  const [url] = await once(child, "message");
  return { child, client: new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 }) };
}

/** Asks again and again until the server has gone. */
async function load({ client, child }, seen, onEvent) {
  try {
    for (;;) {
      let id = null;
      for await (const event of await client.responses.create({ ...WORKED.request, stream: true })) {
        id ??= event.response.id;
        if (event.type in ENDINGS) seen.add(`${id} ${ENDINGS[event.type]}`);
        expect(event.type).not.toBe("response.failed");
        onEvent();
      }
    }
  } catch (error) {
    if (!child.killed) throw error;
  }
}

test(`through ${KILLS} kills under load, every round that a client saw end is entered exactly once`, async () => {
  const { dataDir, runtime, json } = commandsOn(temporaryFolder());
  const script = join(dataDir, "server.mjs");
  await bundle("test/support/example-server.ts", script);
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
  const byRound = new Map(entries.map((entry) => [`${entry.run_id} ${entry.round}`, entry]));
  expect(byRound.size).toBe(entries.length);
  for (const name of [...seen, ...finished]) {
    const { round, outcome, input_tokens, output_tokens, cost_pico_usd } = byRound.get(name) ?? {};
    expect([name, outcome, input_tokens, output_tokens, cost_pico_usd]).toEqual([
      name,
      "completed",
      ...(BILLS[round] ?? []),
    ]);
  }
  expect(Math.min(seen.size, finished.length)).toBeGreaterThan(KILLS);
  expect(entries.some(({ outcome }) => outcome === "interrupted")).toBe(true);
  expect(await json("audit", "verify")).toMatchObject({ ok: true, entries: entries.length });
}, 900_000);
