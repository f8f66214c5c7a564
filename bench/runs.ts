/** Each way of decoding that the benchmark compares. A run returns the seconds that `steps` greedy steps took. */
import { argmax } from "../src/engine/onnx/sampling/logits.ts";
import { readSignature } from "../src/engine/onnx/signature.ts";
import { readGraph } from "../src/weights/read-graph.ts";
import { openBareLoop } from "./bare-loop.ts";

const CHUNK = 128;
const promptOf = (tokens) => Array.from({ length: tokens }, (_, at) => 1000 + ((at * 37) % 500));

async function timeSteps(steps, step) {
  let id = 1000;
  const started = performance.now();
  for (let index = 0; index < steps; index += 1) id = argmax(await step(id));
  return (performance.now() - started) / 1000;
}

/** It stays at one position: the middle one of those that the others go through. */
export async function bareLoop(files, device, contextTokens) {
  const { stepperAfter, close } = await openBareLoop({ ...files, device, contextTokens, threads: 0 });
  return { close, run: (promptTokens, steps) => timeSteps(steps, stepperAfter(promptOf(promptTokens + (steps >> 1)))) };
}

/** onnxruntime-node's JavaScript binding, which hands back the whole cache at every step. */
export async function javascriptBinding(files) {
  const { InferenceSession, Tensor } = await import("onnxruntime-node");
  const session = await InferenceSession.create(files.graphPath, { enableMemPattern: false });
  const { cache } = readSignature(await readGraph(files.graphPath), files.stated);
  const int64 = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  async function step(state, ids) {
    const tokens = state.tokens + ids.length;
    const outputs = await session.run({
      ...state.past,
      input_ids: int64(ids),
      attention_mask: int64(new Array(tokens).fill(1)),
    });
    return {
      tokens,
      logits: outputs.logits.data,
      past: Object.fromEntries(cache.map(({ past, present }) => [past, outputs[present]])),
    };
  }
  const empty = cache.map(({ past, heads, headSize }) => [past, new Tensor("float32", [], [1, heads, 0, headSize])]);
  let prefilled = { tokens: 0, past: Object.fromEntries(empty) };
  return {
    close: () => session.release(),
    async run(promptTokens, steps) {
      const prompt = promptOf(promptTokens);
      while (prefilled.tokens < promptTokens)
        prefilled = await step(prefilled, prompt.slice(prefilled.tokens, prefilled.tokens + CHUNK));
      let state = prefilled;
      return timeSteps(steps, async (id) => {
        state = await step(state, [id]);
        return state.logits;
      });
    },
  };
}
