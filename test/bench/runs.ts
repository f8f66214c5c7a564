/** Each way of decoding that the benchmark compares. A run returns the seconds that `steps` greedy steps took. */
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { argmax } from "../../src/engine/onnx/logits.ts";
import { signatureOf } from "../../src/engine/onnx/signature.ts";
import { readGraph } from "../../src/weights/read-graph.ts";

const CHUNK = 128;
const promptOf = (tokens) => Array.from({ length: tokens }, (_, at) => 1000 + ((at * 37) % 500));

async function timeSteps(steps, step) {
  let id = 1000;
  const started = performance.now();
  for (let index = 0; index < steps; index += 1) id = argmax(await step(id, index));
  return (performance.now() - started) / 1000;
}

/** onnxruntime's C API with the cache in place, and nothing else: no thread, scheduler, parser or server. */
export async function bareLoop(files, device, contextTokens) {
  const { decoder, close } = await loadDecoder({ ...files, device, slots: 1, contextTokens, threads: 0 });
  let filled = 0;
  return {
    close,
    run(promptTokens, steps) {
      const prompt = promptOf(promptTokens);
      for (; filled < promptTokens; filled = Math.min(filled + CHUNK, promptTokens))
        decoder.step(0, prompt.slice(filled, filled + CHUNK), filled);
      return timeSteps(steps, (id, index) => decoder.step(0, [id], promptTokens + index));
    },
  };
}

/** onnxruntime-node's JavaScript binding, which hands back the whole cache at every step. */
export async function javascriptBinding(files) {
  const { InferenceSession, Tensor } = await import("onnxruntime-node");
  const session = await InferenceSession.create(files.graphPath, { enableMemPattern: false });
  const { cache } = signatureOf(await readGraph(files.graphPath), files.stated);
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
