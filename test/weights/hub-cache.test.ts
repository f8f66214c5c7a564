import { mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { link } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { expect, test, vi } from "vitest";
import { locateModel } from "../../src/weights/locate.ts";
import { locateVocabulary } from "../../src/weights/vocabulary.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { decoderOf } from "../support/models/decoder.ts";
import { filesIn, listedHash, startHub } from "../support/servers/hub.ts";
import { checkpoint } from "./checkpoints.ts";

vi.mock("node:fs/promises", async (original) => {
  const actual = await original();
  return { ...actual, link: vi.fn(actual.link) };
});

const COMMIT = "c".repeat(40);
const WEIGHTS = "model.onnx.data";

function write(path, bytes) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
}

function writeLink(path, target) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(relative(dirname(path), target), path);
}

/** The ways in which huggingface_hub stores a file. */
const LAYOUTS = {
  "links to blobs": ({ blob, inSnapshot }, bytes) => [write(blob, bytes), writeLink(inSnapshot, blob)],
  "blobs that repositories share": ({ shared, blob, inSnapshot }, bytes) => [
    write(shared, bytes),
    writeLink(blob, shared),
    writeLink(inSnapshot, blob),
  ],
  "no links": ({ inSnapshot }, bytes) => write(inSnapshot, bytes),
};

/** A hub with `files`, and a cache with `cached`. */
async function withCache(files, cached = files, layout = "links to blobs") {
  const [hub, cacheDir, modelsDir] = [await startHub("a/b", files), temporaryFolder(), temporaryFolder()];
  const home = join(cacheDir, "models--a--b");
  write(join(home, "refs/main"), COMMIT);
  for (const [path, bytes] of Object.entries(cached)) {
    const hash = listedHash(bytes);
    const [shared, blob] = [join(cacheDir, "blobs", hash.slice(0, 2), hash), join(home, "blobs", hash)];
    LAYOUTS[layout]({ shared, blob, inSnapshot: join(home, "snapshots", COMMIT, path) }, bytes);
  }
  const context = { hub: { url: hub.url, cacheDir }, modelsDir, device: "cpu" };
  return {
    ...{ hub, cacheDir, context, folder: join(modelsDir, "a/b") },
    locate: (more) => locateModel("a/b", { ...context, ...more }),
    inSnapshot: (path) => join(home, "snapshots", COMMIT, path),
    fetched: () => hub.requests.map(({ path }) => path),
  };
}

test.each(Object.keys(LAYOUTS))("a cache with %s spares the download and the disk, and may then go", async (layout) => {
  const files = filesIn(DEMO);
  const { locate, fetched, folder, inSnapshot, cacheDir, hub } = await withCache(files, files, layout);
  const onProgress = vi.fn();
  const model = await locate({ onProgress });
  expect([fetched(), statSync(join(folder, WEIGHTS)).ino]).toEqual([[], statSync(inSnapshot(WEIGHTS)).ino]);
  const { totalBytes } = onProgress.mock.lastCall[0];
  expect(onProgress).toHaveBeenLastCalledWith({ stage: "reuse", doneBytes: totalBytes, totalBytes });
  await decoderOf(folder);
  hub.stop();
  rmSync(cacheDir, { recursive: true });
  expect(await locate()).toEqual(model);
  expect(readFileSync(join(folder, WEIGHTS)).equals(files[WEIGHTS])).toBe(true);
});

test.each(Object.keys(LAYOUTS))("with no hub, a checkpoint in a cache with %s is converted", async (layout) => {
  const files = filesIn(checkpoint("gpt-oss-mxfp4"));
  const { hub, locate, folder } = await withCache(files, files, layout);
  hub.stop();
  expect(dirname(dirname((await locate()).graphPath))).toBe(folder);
});

test("a file on another disk is copied", async () => {
  const files = filesIn(DEMO);
  const { locate, fetched, folder } = await withCache(files, { [WEIGHTS]: files[WEIGHTS] });
  link.mockRejectedValueOnce(Object.assign(new Error("cross-device link"), { code: "EXDEV" }));
  await locate();
  const path = join(folder, WEIGHTS);
  expect([fetched().includes(WEIGHTS), statSync(path).nlink, readFileSync(path).equals(files[WEIGHTS])]).toEqual([
    false,
    1,
    true,
  ]);
});

test("what the cache lacks, has damaged or has from an older commit is downloaded, and the cache stays as it is", async () => {
  const files = filesIn(DEMO);
  const { "model.onnx": _, ...cached } = { ...files, "config.json": Buffer.from(files["config.json"]).reverse() };
  const { locate, fetched, inSnapshot } = await withCache(files, cached);
  const damaged = Buffer.alloc(files[WEIGHTS].length);
  writeFileSync(inSnapshot(WEIGHTS), damaged);
  await locate();
  expect(fetched().sort()).toEqual(["config.json", "model.onnx", WEIGHTS]);
  expect(readFileSync(inSnapshot(WEIGHTS)).equals(damaged)).toBe(true);
});

test("with no hub, a cache with only the tokenizer serves a remote engine, and is no model", async () => {
  const { "tokenizer.json": tokenizer } = filesIn(DEMO);
  const { hub, locate, context } = await withCache({}, { "tokenizer.json": tokenizer });
  hub.stop();
  await expect(locate()).rejects.toMatchObject({ code: "hub_unreachable" });
  expect(readFileSync((await locateVocabulary("a/b", context)).tokenizerPath).equals(tokenizer)).toBe(true);
});

test("a pull with no hub does not put the cache's files in the place of those from an earlier pull", async () => {
  const files = filesIn(DEMO);
  const { hub, locate } = await withCache(files, { ...files, "config.json": Buffer.from("{}") });
  await locate();
  hub.stop();
  await expect(locate({ verify: true })).rejects.toMatchObject({ code: "hub_unreachable" });
});
