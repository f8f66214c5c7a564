import { onTestFinished } from "vitest";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { copyAsFloats, relativeGap } from "../../src/engine/onnx/sampling/logits.ts";
import { prefill } from "../../test/support/models/decoder.ts";
import { openBareLoop } from "../bare-loop.ts";
import { promptOf } from "./compare.ts";

/** The largest gap between the bare loop's logits and the engine's, over several ids after a short and a long prompt. */
export async function bareBesideEngine(options) {
  const { decoder, facts, close } = await loadDecoder(options);
  onTestFinished(close);
  const bare = await openBareLoop(options);
  onTestFinished(bare.close);
  const gaps = [10, 140].flatMap((tokens) => {
    const prompt = promptOf(tokens, facts.vocabulary);
    prefill(decoder, 0, prompt);
    const step = bare.stepperAfter(prompt);
    return [20, 30].map((id) => relativeGap(copyAsFloats(decoder.step(0, [id], tokens)), copyAsFloats(step(id))));
  });
  return { gap: Math.max(...gaps), isCaptured: bare.isCaptured };
}
