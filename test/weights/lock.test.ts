import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { locateModel } from "../../src/weights/locate.ts";
import { whileLocked } from "../../src/weights/lock.ts";
import { start } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";
import { checkpoint } from "./checkpoints.ts";

const WEIGHTS = "model.safetensors";

/** The first reply with the weights stops halfway. `stalled` then gives the function that ends it. */
async function stallingHub() {
  const files = filesIn(checkpoint("llama"));
  const [hub, modelsDir] = [await startHub("a/b", files), temporaryFolder()];
  const half = Math.floor(files[WEIGHTS].length / 2);
  const stalled = new Promise((resolve) => {
    hub.fault = (path, bytes, reply) => {
      if (path !== WEIGHTS) return false;
      hub.fault = () => false;
      reply.write(bytes.subarray(0, half));
      resolve(() => reply.end(bytes.subarray(half)));
      return true;
    };
  });
  const locate = (context) => locateModel("a/b", { hub: { url: hub.url }, modelsDir, device: "cpu", ...context });
  const offsets = () => hub.requests.filter(({ path }) => path === WEIGHTS).map(({ offset }) => offset);
  return { hub, files, half, modelsDir, stalled, locate, offsets };
}

test("a second start waits for the first one's pull, says so, and neither downloads nor converts again", async () => {
  const { stalled, locate, offsets } = await stallingHub();
  const first = locate();
  const [onWarning, onProgress] = [vi.fn(await stalled), vi.fn()];
  expect(await locate({ onWarning, onProgress })).toEqual(await first);
  expect(onWarning.mock.calls).toEqual([[expect.stringMatching(/Another process is pulling a\/b/)]]);
  expect([offsets(), onProgress.mock.calls]).toEqual([[0], []]);
});

test("the same holds for the conversion of a folder", async () => {
  const [source, modelsDir, finished] = [checkpoint("llama"), temporaryFolder(), new Set()];
  const locate = (_, index) => locateModel(source, { modelsDir, device: "cpu", onProgress: () => finished.add(index) });
  const [first, second] = await Promise.all(Array.from({ length: 2 }, locate));
  expect([first, finished.size]).toEqual([second, 1]);
});

slowTest("the lock of a pull that was killed is taken over, and its download resumed", async () => {
  const { hub, files, half, modelsDir, locate, offsets } = await stallingHub();
  const child = start(["pull", "a/b"], { HF_ENDPOINT: hub.url, RUNTIME_MODELS_DIR: modelsDir });
  await once(child.stderr, "data"); // Its progress bar.
  child.kill("SIGKILL");
  await once(child, "close");
  const lock = join(modelsDir, "a/b.lock");
  // Ages the lock, in place of waiting for that.
  const onWarning = vi.fn(() => utimesSync(lock, new Date(), new Date(Date.now() - 15_000)));
  await locate({ onWarning });
  expect([onWarning.mock.calls.length, existsSync(lock)]).toEqual([1, false]);
  expect(offsets()[1]).toSatisfy((offset) => offset > 0 && offset <= half);
  expect(readFileSync(join(modelsDir, "a/b", WEIGHTS)).equals(files[WEIGHTS])).toBe(true);
});

test("a holder whose lock was taken over stops with an error, and leaves the new holder's lock", async () => {
  const folder = join(temporaryFolder(), "model");
  const work = whileLocked(folder, "a/b", {}, async ({ onProgress }) => {
    rmdirSync(`${folder}.lock`);
    mkdirSync(`${folder}.lock`);
    utimesSync(`${folder}.lock`, 1, 1);
    await vi.waitFor(() => expect(onProgress).toThrow(), { timeout: 60_000 });
    onProgress();
  });
  await expect(work).rejects.toMatchObject({ code: "download_busy" });
  expect(existsSync(`${folder}.lock`)).toBe(true);
});
