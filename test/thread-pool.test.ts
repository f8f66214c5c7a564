import { expect, onTestFinished, test, vi } from "vitest";
import { ThreadPool } from "../src/thread-pool.ts";

/** Jobs that end when the test says so. `log` has each job's name and thread, in the order of their starts. */
function setUp(options) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const [threads, log, finish] = [[], [], {}];
  const start = async () => {
    const thread = {
      number: threads.length,
      isAlive: true,
      close: async () => Object.assign(thread, { isAlive: false }),
    };
    threads.push(thread);
    return thread;
  };
  const pool = new ThreadPool({ start, ...options });
  const run = (key, name, settings) =>
    pool.run(
      { key },
      ({ number }) => {
        log.push(`${name}@${number}`);
        return new Promise((resolve) => (finish[name] = resolve));
      },
      settings,
    );
  const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
  const end = async (...names) => {
    for (const name of names) {
      await pass();
      finish[name]();
    }
    await pass();
  };
  return { threads, log, run, pass, end };
}

test("keys take turns, however many jobs one has queued", async () => {
  const { log, run, end } = setUp({ maxThreads: 1 });
  for (const name of ["a1", "a2", "a3", "b1", "b2"]) run(name[0], name);
  run("a", "urgent", { isUrgent: true });
  await end("urgent", "b1", "a1", "b2", "a2");
  expect(log).toEqual(["urgent@0", "b1@0", "a1@0", "b2@0", "a2@0", "a3@0"]);
});

test("a slow job sends other keys, and never its own, to a second thread, which ends when idle", async () => {
  const { threads, log, run, pass, end } = setUp({ maxThreads: 2 });
  run("a", "a1");
  run("a", "a2");
  await pass(1000);
  expect(threads).toHaveLength(1);
  run("b", "b1");
  await end("b1");
  expect(log).toEqual(["a1@0", "b1@1"]);
  await end("a1", "a2");
  await pass(60_000);
  expect(threads.map(({ isAlive }) => isAlive)).toEqual([true, false]);
});

test("a heavy job waits for a spare, and leaves the first thread to others", async () => {
  const { log, run, pass } = setUp({ maxThreads: 2 });
  run("a", "heavy", { isHeavy: true });
  run("b", "light");
  await pass();
  expect(log).toEqual(["light@0", "heavy@1"]);
});

test("without keys, each request is a party of its own", async () => {
  const { log, run, pass } = setUp({ maxThreads: 2 });
  run(null, "first");
  run(null, "second");
  await pass(1000);
  expect(log).toEqual(["first@0", "second@1"]);
});

test.each([true, false])(
  "a hang-up ends a job at once, and its thread if that is disposable: %s",
  async (isDisposable) => {
    const { threads, log, run, pass, end } = setUp({ maxThreads: 1, isDisposable });
    const hangUp = new AbortController();
    const jobs = ["running", "waiting"].map((name) => run("a", name, { signal: hangUp.signal }).catch((it) => it.code));
    await pass();
    hangUp.abort();
    expect(await Promise.all(jobs)).toEqual(["cancelled", "cancelled"]);
    await end("running");
    expect(log).toEqual(["running@0"]);
    expect(threads[0].isAlive).toBe(!isDisposable);
  },
);
