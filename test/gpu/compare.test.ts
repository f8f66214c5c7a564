import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { judge, roomFor, rowsOf } from "../../bench/gpu/compare.ts";
import { SHAPES, writeRandomModel } from "../../bench/gpu/random-model.ts";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { temporaryFolder } from "../support/files.ts";
import { CPU, decoderOf, prefill } from "../support/models/decoder.ts";

const SHAPE = { ...SHAPES.tiny, layers: 2 };

async function rowsOn(device, { window = SHAPE.window, methods } = {}) {
  const folder = temporaryFolder();
  const float = device.kind === "cpu" ? ELEMENT.float32 : ELEMENT.float16;
  await writeRandomModel(join(folder, "model.onnx"), { ...SHAPE, window }, float, device.kind);
  return rowsOf(Object.assign(await decoderOf(folder, { device, ...roomFor(SHAPE) }), methods), SHAPE);
}

function fillWithOtherTokens(_from, to, tokens) {
  prefill(this, to, new Array(tokens).fill(1));
  return tokens;
}

const failedIn = (verdicts) => verdicts.filter(({ agrees }) => !agrees).map(({ scenario }) => scenario);

describe.each([["the CPU", () => CPU], ...(process.env.TEST_WEBGPU ? [["WebGPU", findWebGpu]] : [])])(
  "the GPU check's verdict on %s",
  (_name, find) => {
    test.each([
      ["nothing wrong", {}, []],
      [
        "a prefix that is not copied",
        { methods: { copyPrefix: fillWithOtherTokens } },
        ["a copied slot, against its source"],
      ],
      ["no sliding window", { window: -1 }, ["steps past the window", "prefills past the window"]],
    ])("with %s", async (_fault, fault, failed) => {
      expect(failedIn(judge(await rowsOn(CPU), await rowsOn(find(), fault)))).toEqual(failed);
    });
  },
);

test("one row that is far off is put down to a tie between experts, but not one that is not a number", async () => {
  const rows = await rowsOn(CPU);
  const withFirstStep = (logit) => ({ ...rows, nearSteps: rows.nearSteps.with(0, rows.nearSteps[0].with(5, logit)) });
  expect(failedIn(judge(rows, withFirstStep(100)))).toEqual([]);
  expect(failedIn(judge(rows, withFirstStep(Number.NaN)))).toEqual(["first steps"]);
});
