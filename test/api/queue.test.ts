import { expect, test } from "vitest";
import { RunQueue } from "../../src/api/run/run-queue.ts";
import { serveScript } from "../support/scripted.ts";
import { deferred } from "../support/scripted-engine.ts";
import { as, keyFor } from "../support/store/keys.ts";

const ANSWER = "<|channel|>final<|message|>Hi<|return|>";

async function crowded(runs) {
  const admission = deferred();
  const served = await serveScript([{ output: ANSWER, queued: admission.promise }], { limits: { runs } });
  const open = (options) => served.client.responses.create({ input: "Hello", stream: true }, options);
  return { ...served, open, admit: admission.resolve };
}

async function statusOf(stream) {
  let last = null;
  for await (const event of stream) last = event;
  return last.response.status;
}

test("a full queue answers 429 with Retry-After before any stream begins, and has room again when a run ends", async () => {
  const { open, admit, engine } = await crowded(3);
  const outcomes = await Promise.allSettled(Array.from({ length: 5 }, () => open()));
  const refusals = outcomes.flatMap(({ reason }) => reason ?? []);
  expect(refusals.map(({ status, code, headers }) => [status, code, headers.get("retry-after")])).toEqual([
    [429, "queue_full", "1"],
    [429, "queue_full", "1"],
  ]);
  admit();
  const streams = outcomes.flatMap(({ value }) => value ?? []);
  expect(await Promise.all(streams.map(statusOf))).toEqual(["completed", "completed", "completed"]);
  expect([await statusOf(await open()), engine.generations.length]).toEqual(["completed", 4]);
});

test("one key cannot take every place", async () => {
  const { open, admit, services } = await crowded(5);
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const streams = [await open(ada), await open(ada), await open(ada), await open(ada)];
  await expect(open(ada)).rejects.toThrow(/"ada" has 4 runs in progress/);
  streams.push(await open(bob));
  admit();
  expect(new Set(await Promise.all(streams.map(statusOf)))).toEqual(new Set(["completed"]));
});

test("a request that is refused for its own fault keeps no place", async () => {
  const { client, open, admit } = await crowded(1);
  await expect(client.responses.create({ input: "word ".repeat(5000) })).rejects.toMatchObject({ status: 400 });
  admit();
  expect(await statusOf(await open())).toBe("completed");
});

test("Retry-After follows the pace at which runs end", () => {
  let nowMs = 0;
  const queue = new RunQueue(1, () => nowMs);
  for (let run = 0; run < 30; run += 1) {
    const leave = queue.enter(null);
    nowMs += 6500;
    leave();
    nowMs += 3_600_000;
  }
  queue.enter(null);
  expect(() => queue.enter(null)).toThrow(expect.objectContaining({ retryAfterSeconds: 7 }));
});
