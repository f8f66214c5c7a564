/** The pool's rules on memory, over guests that hold as much as their code says. */
import { EventEmitter } from "node:events";
import { PassThrough, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Pool } from "../../tools/sandbox/pool.ts";
import { toJsonLine } from "../../tools/sandbox/protocol.ts";
import { SandboxSession } from "../../tools/sandbox/session.ts";
import { closedAfterTest, LIMITS, notebook } from "./support.ts";

const MB = 2 ** 20;

/** Each starts at 100 MB, and the budget is 900. With `isSlow`, a guest is ready only when the test says so. */
function startPool({ isSlow = false, waitSeconds = 600, ...traits } = {}) {
  const guests = [];
  function start(onMeasured) {
    const child = Object.assign(new EventEmitter(), { stdout: new PassThrough(), stderr: new EventEmitter() });
    Object.assign(child, { killed: false, exitCode: null, signalCode: null });
    const send = (message) => child.killed || child.stdout.write(toJsonLine(message));
    child.stdin = new Writable({
      write(line, _encoding, done) {
        onMeasured(Number(JSON.parse(line).code) * MB);
        send({ type: "result", output: "ran", failed: false });
        done();
      },
    });
    const kill = () => {
      child.killed = true;
      void setImmediate().then(() => child.emit("close"));
    };
    const guest = { child, kill, rest() {}, wake() {}, ranOutOfMemory: () => false };
    guests.push({ ...guest, becomeReady: () => send({ type: "ready" }) });
    if (!isSlow) send({ type: "ready" });
    return guest;
  }
  const launcher = { language: "Python", limits: LIMITS, diskMb: 1, warm: 0, startBytes: 100 * MB, start, ...traits };
  const pool = closedAfterTest(new Pool({ sandboxes: 30, waitSeconds }, 900 * MB, async () => launcher));
  const open = (key) => notebook({ open: () => new SandboxSession(pool, key) });
  return { pool, guests, open, alive: () => guests.map(({ child }) => !child.killed) };
}

test("a call waits while those in use hold two thirds of the memory, and runs when one ends", async () => {
  const { open, guests } = startPool();
  const [first, second] = [open(), open()];
  await first.run("550");
  const waiting = second.output("100");
  await setImmediate();
  expect(guests).toHaveLength(1);
  await first.session.close();
  expect(await waiting).toBe("ran");
});

test("a wait for memory ends at its limit, when its call is cancelled, and when the tool is closed", async () => {
  const impatient = startPool({ waitSeconds: 0.01 });
  await impatient.open().run("550");
  expect(await impatient.open().output("100")).toContain("No sandbox came free in time");

  const { pool, open, guests } = startPool();
  await open().run("550");
  const cancelling = new AbortController();
  const [cancelled, closed] = [open().run("100", cancelling), open().run("100")];
  await setImmediate();
  cancelling.abort();
  await expect(cancelled).rejects.toThrow(/abort/);
  await Promise.all([expect(closed).rejects.toThrow("The tool is closed."), pool.close()]);
  expect(guests).toHaveLength(1);
});

test("those at rest keep a third of the memory, the oldest gives way, and its model is told", async () => {
  const { open, alive } = startPool();
  const notebooks = [open(), open(), open(), open()];
  for (const { run, session } of notebooks) {
    await run("100");
    session.rest();
  }
  expect(alive()).toEqual([false, true, true, true]);
  expect(await notebooks[1].output("100")).toBe("ran");
  expect(await notebooks[0].output("100")).toMatch(/^\[WARN\] Python was restarted.*\nran$/);
});

test("the last to rest stays however large it is, until running code needs the memory", async () => {
  const { open, alive } = startPool();
  const [resting, running] = [open(), open()];
  await resting.run("700");
  resting.session.rest();
  await running.run("200");
  expect(alive()).toEqual([true, true]);
  expect(await running.output("201")).toBe("ran");
  expect(alive()).toEqual([false, true]);
});

test("past the budget the largest in use is ended, and not the one that grew last", async () => {
  const { open, alive } = startPool();
  const [large, small] = [open(), open()];
  await Promise.all([large.run("100"), small.run("100")]);
  await large.run("600");
  expect(await small.output("301")).toBe("ran");
  expect(alive()).toEqual([false, true]);
  expect(await small.output("901")).toMatch(/^\[ERROR\] Out of memory \(900 MB for all sandboxes together\)/);
});

test("a key whose sandboxes together pass the budget loses one, though another key has the largest", async () => {
  const { open, alive } = startPool();
  const [quiet, ...busy] = [open("quiet"), open("busy"), open("busy"), open("busy")];
  for (const { run } of [quiet, ...busy]) await run("100");
  await quiet.run("300");
  await busy[0].run("250");
  await busy[1].run("240");
  await busy[2].run("200");
  expect(alive()).toEqual([true, false, true, true]);
});

test("a key's memory, running or at rest, does not end the small sandbox that another key has at rest", async () => {
  const { open, alive } = startPool();
  const [quiet, resting, running] = [open("quiet"), open("busy"), open("busy")];
  await quiet.run("100");
  quiet.session.rest();
  await resting.run("400");
  resting.session.rest();
  expect(await running.run("850")).toMatchObject({ output: expect.stringContaining("Out of memory"), stateLost: true });
  expect(alive()).toEqual([true, false, false]);
});

test("a key gets its share of the memory at once, while the key that fills it waits", async () => {
  const { open, guests } = startPool();
  await open("busy").run("700");
  open("busy")
    .run("100")
    .catch(() => undefined);
  expect(await open("quiet").output("100")).toBe("ran");
  expect(guests).toHaveLength(2);
});

test("a spare gives way to running code before a sandbox at rest does", async () => {
  const { open, alive } = startPool({ warm: 1 });
  const [resting, running] = [open(), open()];
  await resting.run("100");
  resting.session.rest();
  await running.run("100");
  await expect.poll(alive).toEqual([true, true, true]);
  await running.run("750");
  expect(alive()).toEqual([true, true, false]);
});

test("no more start at once than there are cores for", async () => {
  const { open, guests } = startPool({ isSlow: true, startsAtOnce: 2 });
  const outputs = [open(), open(), open()].map(({ output }) => output("100"));
  await setImmediate();
  expect(guests).toHaveLength(2);
  guests[0].becomeReady();
  await outputs[0];
  expect(guests).toHaveLength(3);
  for (const guest of guests.slice(1)) guest.becomeReady();
  expect(await Promise.all(outputs)).toEqual(["ran", "ran", "ran"]);
});

test("replacing the spares starts new ones, and leaves those in use and at rest alone", async () => {
  const { pool, open, alive } = startPool({ warm: 2 });
  const [resting, running] = [open(), open()];
  await resting.run("100");
  resting.session.rest();
  await running.run("100");
  await expect.poll(alive).toEqual([true, true, true, true]);
  await pool.replaceSpares();
  await expect.poll(alive).toEqual([true, true, false, false, true, true]);
});
