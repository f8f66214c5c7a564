import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { bareBesideEngine } from "../../bench/gpu/bare-beside-engine.ts";
import { SHAPES, writeRandomModel } from "../../bench/gpu/random-model.ts";
import { Ort } from "../../src/engine/onnx/c-api.ts";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { Recording } from "../../src/engine/onnx/recording.ts";
import { Replay } from "../../src/engine/onnx/replay.ts";
import { relativeGap } from "../../src/engine/onnx/sampling/logits.ts";
import { Session } from "../../src/engine/onnx/session.ts";
import { createRuntime } from "../../src/index.ts";
import { packagePath } from "../../src/package-path.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { copyOfDemo, DEMO, editedDemo, temporaryFolder } from "../support/files.ts";
import { itemsOf } from "../support/items.ts";
import { decoderOf, engineOptions, prefill } from "../support/models/decoder.ts";
import { VARIANTS } from "../support/models/demo-variants.ts";
import { skipWebGpuProof } from "./good-verdict.ts";

/** Of the logits' range. WebGPU rounds the experts' activations to 8 bits, and the CPU does not. */
const TOLERANCE = 0.01;
const run = promisify(execFile);

function spy(target, method) {
  const spied = vi.spyOn(target, method);
  onTestFinished(() => spied.mockRestore());
  return spied;
}

/** Prefills, single steps, a rewind, and two slots in turn, one of them copied. Returns every row of logits. */
function exercise(decoder, vocabulary) {
  const ids = Array.from({ length: 60 }, (_, at) => (8 + at * 37) % vocabulary);
  const upTo = (slot, from, to) => prefill(decoder, slot, ids.slice(0, to), from);
  const rows = [upTo(0, 0, 30), upTo(0, 30, 31), upTo(0, 31, 32), upTo(0, 32, 33), upTo(0, 33, 60), upTo(0, 40, 41)];
  const copied = decoder.copyPrefix(0, 1, 35);
  return [...rows, upTo(1, copied, 36), upTo(0, 41, 42), upTo(1, 36, 37), upTo(1, 37, 50)];
}

async function expectSameAsCpu(decoder, cpuFolder, vocabulary) {
  const expected = exercise(await decoderOf(cpuFolder), vocabulary);
  const gaps = exercise(decoder, vocabulary).map((row, at) => relativeGap(expected[at], row));
  expect(Math.max(...gaps)).toBeLessThan(TOLERANCE);
}

async function tinyLlama() {
  const folder = temporaryFolder();
  await convertCheckpoint(packagePath("test/weights/fixtures/llama"), folder, "int4");
  return folder;
}

/** With every expert active, no near tie between two of them can move a row. */
const WINDOWED = { ...SHAPES.tiny, layers: 2, window: 32, active: SHAPES.tiny.experts };

async function windowed(float, device) {
  const folder = temporaryFolder();
  await writeRandomModel(join(folder, "model.onnx"), WINDOWED, float, device);
  return folder;
}

const asExported = (folder, options) => onWebGpu(folder, { batching: false, ...options });

async function onWebGpu(folder, options) {
  const loaded = await loadDecoder({ ...engineOptions(folder), device: findWebGpu(), ...options });
  onTestFinished(() => loaded.close());
  return loaded;
}

describe.runIf(process.env.TEST_WEBGPU)(
  "on WebGPU (needs TEST_WEBGPU and a Vulkan driver)",
  { timeout: 600_000 },
  () => {
    test("the main job gives the same answer and the same usage as on the CPU", async () => {
      skipWebGpuProof();
      const results = [];
      for (const device of ["cpu", "webgpu"]) {
        const runtime = await createRuntime({ model: "demo", device });
        onTestFinished(() => runtime.close());
        const { output, usage } = await runtime.respond({
          input: "What is 7351 * 482?",
          tools: [{ type: "code_interpreter" }],
        });
        expect(runtime.model.placement.device).toBe(device);
        results.push({ items: itemsOf({ output }), usage });
      }
      expect(results[1]).toEqual(results[0]);
      expect(results[1].items.at(-1)).toContain("3543182");
    });

    test.each(["as shipped", "with logits for every position"])("demo's logits are the CPU's, %s", async (variant) => {
      const { decoder, facts } = await asExported(editedDemo(VARIANTS[variant]));
      await expectSameAsCpu(decoder, DEMO, 1536);
      expect(decoder.lastTraffic.readBytes).toBe(1536 * 4);
      // Only the arithmetic on the mask is left to the CPU.
      expect(Object.keys(facts.cpuOperators)).toEqual(["Cast", "Gather", "ReduceSum", "Shape", "Sub"]);
    });

    test.each([
      ["webgpu", true],
      ["cuda", false],
    ])("a windowed float16 graph made for %s gives the CPU's logits (captured: %s)", async (madeFor, isReplaying) => {
      const { decoder, facts } = await asExported(await windowed(ELEMENT.float16, madeFor));
      await expectSameAsCpu(decoder, await windowed(ELEMENT.float32, "cpu"), WINDOWED.vocabulary);
      expect(facts.isReplaying).toBe(isReplaying);
    });

    test.each(Object.keys(VARIANTS))(
      "batched, demo is captured whole and gives the CPU's logits, %s",
      async (variant) => {
        const { decoder, facts } = await onWebGpu(editedDemo(VARIANTS[variant]));
        await expectSameAsCpu(decoder, DEMO, 1536);
        expect(facts).toMatchObject({ whyUnbatched: undefined, isReplaying: true });
        expect([facts.cpuOperators, decoder.lastTraffic.readBytes]).toEqual([{}, 1536 * 4]);
      },
    );

    test.each([true, false])("steps far past the window give the CPU's logits (batching %s)", async (batching) => {
      const ids = Array.from({ length: 220 }, (_, at) => (8 + at * 37) % 1500);
      const [cpu, { decoder }] = [await decoderOf(DEMO), await onWebGpu(DEMO, { batching })];
      const rowsOn = (it) =>
        [160, 161, 162, 163, 170, 201, 202, 220].map((end, at, ends) =>
          prefill(it, 0, ids.slice(0, end), ends[at - 1]),
        );
      const [expected, actual] = [rowsOn(cpu), rowsOn(decoder)];
      expect(Math.max(...actual.map((row, at) => relativeGap(expected[at], row)))).toBeLessThan(2 * TOLERANCE);
    });

    test("a batched replay that ignores its input is noticed at load, and only capture is left off", async () => {
      const { step } = Recording.prototype;
      spy(Recording.prototype, "step").mockImplementation(function (feeds) {
        return step.call(this, feeds.with(0, { data: Int32Array.of(2) }));
      });
      expect((await onWebGpu(await tinyLlama())).facts).toMatchObject({ whyUnbatched: undefined, isReplaying: false });
    });

    test("a graph that measures its mask on the host is loaded once, with no attempt at capture", async () => {
      const call = spy(Ort.prototype, "call");
      await asExported(copyOfDemo());
      expect(call.mock.calls.filter(([name]) => name === "CreateSession")).toHaveLength(1);
    });

    test("a replay that is wrong only past the window is noticed at load", async () => {
      const { step } = Replay.prototype;
      spy(Replay.prototype, "step").mockImplementation(function (slot, id, pastTokens) {
        return step.call(this, slot, id, Math.min(pastTokens, WINDOWED.window));
      });
      expect((await asExported(await windowed(ELEMENT.float16, "webgpu"))).facts.isReplaying).toBe(false);
    });

    test.each([
      ["webgpu", true],
      ["cuda", false],
    ])(
      "the bare loop computes the engine's logits on a graph made for %s (captured: %s)",
      async (madeFor, expected) => {
        const folder = await windowed(ELEMENT.float16, madeFor);
        const { gap, isCaptured } = await bareBesideEngine({
          ...engineOptions(folder),
          device: findWebGpu(),
          batching: false,
        });
        expect(gap).toBeLessThan(TOLERANCE);
        expect(isCaptured).toBe(expected);
      },
    );

    test("a step hands over one id, the mask and one row of logits, however long the context", async () => {
      const { decoder } = await asExported(copyOfDemo());
      const [wrap, copy, allocate] = ["wrap", "copy", "allocate"].map((method) => spy(Session.prototype, method));
      for (const pastTokens of [10, 400]) {
        prefill(decoder, 0, new Array(pastTokens).fill(9));
        wrap.mockClear();
        decoder.step(0, [9], pastTokens);
        expect(wrap.mock.calls.map(([, shape]) => shape)).toEqual([
          [1, 1],
          [1, pastTokens + 1],
          [1, 1, 1536],
        ]);
        expect(decoder.lastTraffic).toEqual({ sentBytes: 8 + 8 * (pastTokens + 1), readBytes: 1536 * 4 });
      }
      expect([copy.mock.calls, allocate.mock.calls]).toEqual([[], []]);
    });

    test("a graph with no window is captured, and its replays give the CPU's logits", async () => {
      const folder = await tinyLlama();
      const { decoder, facts } = await asExported(folder);
      const replayed = spy(Replay.prototype, "step");
      await expectSameAsCpu(decoder, folder, 32);
      expect([facts.isReplaying, replayed.mock.calls.length]).toEqual([true, 7]);
    });

    test("a replay that ignores its input is noticed at load, and capture is left off", async () => {
      const { step } = Replay.prototype;
      spy(Replay.prototype, "step").mockImplementation(function (slot, _id, pastTokens) {
        return step.call(this, slot, 2, pastTokens);
      });
      expect((await asExported(await tinyLlama())).facts.isReplaying).toBe(false);
    });

    test("an export that WebGPU cannot run, and a cache that it cannot hold, are refused at load", async () => {
      await expect(asExported(editedDemo(VARIANTS["with a sliding-window cache"]))).rejects.toThrow(
        /on webgpu.*sliding_window_cache/,
      );
      await expect(onWebGpu(DEMO, { contextTokens: 8192, slots: 1e6 })).rejects.toMatchObject({
        code: "out_of_memory",
      });
    });

    test("auto takes hardware or the CPU, never the software driver", async () => {
      const runtime = await createRuntime({ model: "demo", device: "auto", tools: [] });
      onTestFinished(() => runtime.close());
      const { device, reason } = runtime.model.placement;
      expect([device === "cpu", /is a software driver/.test(reason)]).toEqual([
        findWebGpu().isSoftware,
        findWebGpu().isSoftware,
      ]);
    });

    test.runIf(process.env.TEST_SLOW)(
      "the packed check runs where there is no Node (needs TEST_SLOW, tar and xz)",
      async () => {
        skipWebGpuProof();
        const folder = temporaryFolder();
        await run("bash", ["bench/gpu/pack.sh", join(folder, "packed.tar.xz")]);
        await run("tar", ["-xf", "packed.tar.xz"], { cwd: folder });
        // The launchers need dirname; hiding every other program shows that they use the node that they carry.
        await run("sh", ["-c", 'ln -s "$(command -v dirname)" .'], { cwd: folder });
        const packed = async (name, ...args) =>
          (await run(join(folder, "gpu-check", name), args, { cwd: folder, env: { ...process.env, PATH: folder } }))
            .stdout;
        const proof = join(folder, "gpu-check/dist/src/engine/onnx/devices/proof/main.js");
        expect(await packed("node", proof, "cpu")).toBe("[]\n");
        expect(await packed("check", "--shape", "tiny", "--contexts", "128,300")).toMatch(
          /they agree.*Running on webgpu.* 300 /s,
        );
        const { results } = JSON.parse(
          await packed("bench", "--model", "demo", "--device", "webgpu", "--context", "200", "--json"),
        );
        expect(results).toMatchObject([
          { context_tokens: 128, read_bytes_per_step: 6144, sent_bytes_per_step: 28 + (12 + 4 * 3) + (12 + 4 * 13) },
          { context_tokens: 135 },
        ]);
      },
    );
  },
);
