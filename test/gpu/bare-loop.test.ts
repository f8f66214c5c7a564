import { expect, onTestFinished, test, vi } from "vitest";
import { openBareLoop } from "../../bench/bare-loop.ts";
import { bareBesideEngine } from "../../bench/gpu/bare-beside-engine.ts";
import { Ort } from "../../src/engine/onnx/c-api.ts";
import { DEMO } from "../support/files.ts";
import { engineOptions } from "../support/models/decoder.ts";

test("the bare loop computes the engine's logits", async () => {
  expect((await bareBesideEngine({ ...engineOptions(DEMO), batching: false })).gap).toBeLessThan(1e-4);
});

test("on the CPU, a step of the bare loop is one call to onnxruntime", async () => {
  const { stepperAfter, close } = await openBareLoop(engineOptions(DEMO));
  onTestFinished(close);
  const step = stepperAfter([8, 9]);
  const call = vi.spyOn(Ort.prototype, "call");
  onTestFinished(() => call.mockRestore());
  step(10);
  expect(call.mock.calls.map(([name]) => name)).toEqual(["RunWithBinding"]);
});
