import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { totalBytes } from "../../src/engine/onnx/memory/footprint.ts";
import { checkModelFits, planGraph, planMemory } from "../../src/engine/onnx/memory/memory-plan.ts";
import { readArchitecture } from "../../src/weights/convert/architecture.ts";
import { convertedSize } from "../../src/weights/convert/convert.ts";
import { temporaryFolder } from "../support/files.ts";
import { GPT_OSS_20B } from "../support/models/random-checkpoint.ts";

const device = (kind, gigabytes) => ({ kind, name: `the ${kind}`, isSoftware: false, memoryBytes: gigabytes * 1e9 });

describe("dividing the memory", () => {
  // 10 GB, 10 kB for each token of the pool, and 100 MB for each slot.
  const footprint = ({ slots, poolTokens }) => ({
    ...{ weightBytes: 9e9, workingBytes: 1e9, sandboxBytes: 0 },
    cacheBytes: poolTokens * 1e4 + slots * 1e8,
  });
  const plan = (gigabytes, wanted, hasPool = true) =>
    planMemory(device("cuda", gigabytes), { maxPositions: 100_000, hasPool, footprint }, wanted);

  test.each([
    [80, {}, 100_000, 8, 800_000],
    [13, {}, 100_000, 8, 219_904], // Room for 220,000 tokens, rounded down to a multiple of 256.
    [11.3, {}, 49_920, 8, 49_920],
    [10.5, {}, 19_968, 3, 19_968], // A fourth slot would leave 10,000.
    [10.15, {}, 4864, 1, 4864],
    [11.3, { slots: 2 }, 100_000, 2, 109_824],
    [11.3, { contextTokens: 8000 }, 8000, 8, 49_920],
    [11.3, { contextTokens: 85_000 }, 85_000, 4, 89_856],
    [80, { contextTokens: 1e6 }, 100_000, 8, 800_000],
    [80, { poolTokens: 150_000 }, 100_000, 8, 150_000],
    [80, { poolTokens: 5000 }, 5000, 8, 5000],
  ])("%d GB and %j give a context of %i, %i slots and a pool of %i", (gigabytes, wanted, ...expected) => {
    const { contextTokens, slots, poolTokens } = plan(gigabytes, wanted);
    expect([contextTokens, slots, poolTokens]).toEqual(expected);
  });

  test("without a pool, each slot has a whole context, and slots are given up first", () => {
    expect(plan(13, {}, false)).toMatchObject({ contextTokens: 100_000, slots: 2, poolTokens: 200_000 });
    expect(plan(11, {}, false)).toMatchObject({ contextTokens: 89_856, slots: 1, poolTokens: 89_856 });
  });

  test.each([
    [8, {}, /^The model needs about 10.1 GB, and the cuda has 8 GB to give. Use a smaller model/],
    [10.11, {}, /^The model needs about 10.1 GB/],
    [10.5, { contextTokens: 50_000 }, /context of 50000 tokens and 1 slot, the model needs about 10.6 GB.*--context/],
    [10.5, { slots: 6 }, /context of 2048 tokens and 6 slots/],
  ])("%d GB and %j are refused", (gigabytes, wanted, message) => {
    expect(() => plan(gigabytes, wanted)).toThrow(message);
  });
});

describe("gpt-oss-20b, from its configuration alone", () => {
  let model = null;
  beforeEach(async () => {
    const path = join(temporaryFolder(), "config.json");
    writeFileSync(path, JSON.stringify(GPT_OSS_20B));
    model = await readArchitecture(path);
  });
  const planOn = (on, recipe, options) =>
    planGraph(convertedSize(model, recipe).graph, {}, true, { device: on, threads: 2, ...options });

  test("on the CPU, int4's scales count three times at 4 bits and four times at 8", () => {
    const layerWeights = 32 * 3 * 2880 * 2880 + (4096 + 2 * 512) * 2880 + 4096 * 2880;
    const tableWeights = 201_088 * 2880;
    // A float32 scale for 32 weights is an eighth of a byte for each.
    const layers = 24 * layerWeights * (1 / 2 + 3 / 8);
    const [head, embeddings] = [tableWeights * (1 + 4 / 8), tableWeights * (1 + 1 / 8)];
    // Biases, routers and rotary tables are the rest.
    const rest = planOn(device("cpu", 64), "int4").weightBytes - layers - head - embeddings;
    expect(rest).toBeGreaterThan(0);
    expect(rest).toBeLessThan(80e6);
  });

  test("with our kernels, mxfp4 takes its bytes once, none for its embeddings, and fits in 15 GB at 8,192 tokens", () => {
    const cpu = { ...device("cpu", 15), kernels: { path: "kernels.so" } };
    const plan = planOn(cpu, "mxfp4", { contextTokens: 8192 });
    const experts = 24 * 32 * 3 * 2880 * 2880 * (17 / 32);
    const dense = (24 * (5120 + 4096) * 2880 + 201_088 * 2880) * (36 / 32);
    expect(plan.weightBytes - experts - dense).toBeGreaterThan(0);
    expect(plan.weightBytes - experts - dense).toBeLessThan(80e6);
    expect(plan).toMatchObject({ contextTokens: 8192, slots: 8, poolTokens: 8 * 8192 });
  });

  test("a whole context takes little more than its 12 full layers, where all 24 would take 6.4 GB", () => {
    const { cacheBytes } = planOn(device("cpu", 64), "int4", { slots: 1 });
    const fullLayers = 131_072 * 12 * 2 * 8 * 64 * 2;
    expect(cacheBytes / fullLayers).toBeGreaterThan(1 + 1 / 8);
    expect(cacheBytes / fullLayers).toBeLessThan(1.15);
  });

  test("the work covers a server that has constrained runs, which was measured at 727 MB", () => {
    expect(planOn(device("cpu", 64), "int4", { contextTokens: 2048 }).workingBytes).toBeGreaterThan(727e6);
  });

  test("a GPU with room for under two contexts gives one run the whole, and has 8 slots", () => {
    const plan = planOn(device("cuda", 19), "int4-cuda");
    expect(plan).toMatchObject({ contextTokens: 131_072, slots: 8 });
    expect(totalBytes(plan)).toBeLessThanOrEqual(19e9);
  });

  test("sandboxes take from the CPU's cache, and not from a GPU's", () => {
    const poolWith = (on, recipe, sandboxBytes) => planOn(on, recipe, { sandboxBytes }).poolTokens;
    const [cpu, gpu] = [device("cpu", 32), device("cuda", 24)];
    // A token of the pool takes 24,576 bytes, and an eighth more for the windows.
    expect((poolWith(cpu, "int4", 0) - poolWith(cpu, "int4", 2_764_800_000)) / 1000).toBeCloseTo(100, 0);
    expect(poolWith(gpu, "int4-cuda", 3e9)).toBe(poolWith(gpu, "int4-cuda", 0));
  });

  test("a conversion whose files fit, but not once repacked, is refused before it is made", () => {
    const size = convertedSize(model, "int4");
    expect(size.bytes).toBeLessThan(14e9);
    expect(() => checkModelFits(size, { device: device("cpu", 17) })).toThrow(/needs about (19|20)\b.*smaller model/);
    expect(() => checkModelFits(size, { device: device("cpu", 22) })).not.toThrow();
    expect(() => checkModelFits(size, { device: device("cpu", 22), sandboxBytes: 3e9 })).toThrow(
      /sandboxes 3 GB.*python.totalMemoryMb/,
    );
    expect(() => checkModelFits(size, { device: device("cpu", 22), contextTokens: 131_072 })).toThrow(/--context/);
  });
});

test("an export of which only the size is known is refused if that alone leaves no room", () => {
  expect(() => checkModelFits({ bytes: 11.9e9 }, { device: device("cuda", 12) })).toThrow(/needs about 12.3 GB/);
  expect(() => checkModelFits({ bytes: 11.9e9 }, { device: device("cuda", 16) })).not.toThrow();
});
