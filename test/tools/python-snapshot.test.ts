import { expect, onTestFinished, test, vi } from "vitest";
import { findEmbedded } from "../../tools/python/embedded.ts";
import { makeSnapshot } from "../../tools/python/snapshots.ts";
import { PYTHON } from "./support.ts";

test("an embedded Python that has not started after three minutes is ended, and not waited for", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const { signal } = new AbortController();
  const snapshot = makeSnapshot(findEmbedded(PYTHON, signal).packages, signal);
  vi.advanceTimersByTime(180_000);
  await expect(snapshot).rejects.toThrow("The Python sandbox did not start within 180 seconds.");
});
