import { expect, onTestFinished, test, vi } from "vitest";
import { prepareEmbedded } from "../../tools/python/embedded.ts";
import { PYTHON } from "./support.ts";

test("an embedded Python that has not started after a minute is ended, and not waited for", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const launcher = prepareEmbedded(PYTHON, new AbortController().signal);
  vi.advanceTimersByTime(60_000);
  await expect(launcher).rejects.toThrow("The Python sandbox did not start within 60 seconds.");
});
