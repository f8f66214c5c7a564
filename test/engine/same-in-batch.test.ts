import { describe, expect, onTestFinished, vi } from "vitest";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { createRuntime } from "../../src/index.ts";
import { skipWebGpuProof } from "../gpu/good-verdict.ts";
import { itemsOf } from "../support/items.ts";
import { slowTest } from "../support/slow.ts";

/** No two begin alike, so each finds exactly the system message in the cache, in whatever order they run. */
const QUESTIONS = ["What is 7351 * 482?", "Compute 90210 + 4417.", "How much is 5521 - 38007?", "6120 * 7713"];
const ANSWERS = ["3543182", "94627", "-32486", "47203560"];
const tools = [{ type: "code_interpreter" }];

async function answersOf(device, drafting, isTogether) {
  const start = vi.spyOn(OnnxEngine, "start");
  onTestFinished(() => start.mockRestore());
  if (device === "webgpu") skipWebGpuProof();
  const runtime = await createRuntime({ model: "demo", device, drafting, context: 512 });
  const engine = await start.mock.results.at(-1).value;
  const ask = async (input) => {
    const { output, usage } = await runtime.respond({ input, tools, temperature: 0 });
    return { items: itemsOf({ output }), usage };
  };
  try {
    await ask("1 + 2");
    const answers = [];
    for (const question of QUESTIONS) answers.push(isTogether ? ask(question) : await ask(question));
    return { answers: await Promise.all(answers), drafts: engine.drafts };
  } finally {
    await runtime.close();
  }
}

describe.each(["cpu", ...(process.env.TEST_WEBGPU ? ["webgpu"] : [])])("on %s", (device) => {
  slowTest(
    "a run's output and usage are the same alone and in a batch, with drafting on and off",
    async () => {
      const plain = await answersOf(device, false, false);
      for (const [at, { items }] of plain.answers.entries()) expect(items.at(-1)).toContain(ANSWERS[at]);
      expect(plain.drafts.proposed).toBe(0);
      for (const [drafting, isTogether] of [
        [false, true],
        [true, false],
        [true, true],
      ]) {
        const { answers, drafts } = await answersOf(device, drafting, isTogether);
        expect(answers).toEqual(plain.answers);
        expect(drafts.accepted > 0).toBe(drafting);
      }
    },
    600_000,
  );
});
