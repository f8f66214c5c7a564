import { expect, onTestFinished, test, vi } from "vitest";
import { Meter } from "../../src/usage/meter.ts";
import { EMPTY_ROUND } from "../../src/usage/round-entry.ts";

test.each([
  [500, [0, 500, 1000, 1500, 2000, 2500, 3000, 3500, 4000]],
  [2000, [0, 2000, 4000]],
])("a round that keeps generating is noted at its start, and then every %i ms", async (progressMs, times) => {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => vi.useRealTimers());
  const noted = [];
  const ledger = { progressMs, open: async () => {}, note: async () => noted.push(Date.now()), recover: async () => 0 };
  const meter = new Meter({ ledger, pricesFor: () => () => undefined, now: () => new Date() });
  const heading = { run: { id: "a", api: "responses", key: null }, round: 1, model: "m", cacheRule: "first-round" };
  const entry = await meter.open(
    heading,
    { isFirst: true, inputTokens: 1, maxOutputTokens: 9, tools: [] },
    new AbortController().signal,
  );
  await entry.follow(() => ({ ...EMPTY_ROUND, outputTokens: Date.now() }));
  await vi.advanceTimersByTimeAsync(4400);
  expect(noted).toEqual(times);
});
