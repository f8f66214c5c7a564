import type { OnnxEngine } from "./onnx-engine.ts";

export const BENCH_CONTEXTS: readonly number[] = [128, 2048, 8192];
export const BENCH_STEPS: number = 64;

export interface Measurement {
  context_tokens: number;
  first_token_ms: number;
  prefill_tokens_per_second: number;
  decode_tokens_per_second: number;
  sent_bytes_per_step: number;
  read_bytes_per_step: number;
}

const oneDecimal = (value: number): number => Number(value.toFixed(1));

/** Times an uncached prompt, and then steps at gpt-oss's recommended temperature 1, through the engine's thread. */
export async function measure(engine: OnnxEngine, contextTokens: number, steps: number): Promise<Measurement> {
  async function run(promptTokens: number, maxTokens: number, firstId: number): Promise<number[]> {
    const prompt = Array.from({ length: promptTokens }, (_, at) => (firstId + at * 37) % engine.facts.vocabulary);
    const generation = { prompt, maxTokens, stopIds: [], sampling: { temperature: 1, topP: 1, topK: 0, seed: 1 } };
    const timesMs = [performance.now()];
    for await (const event of engine.generate(generation, new AbortController().signal)) {
      if (event.type === "tokens") timesMs.push(performance.now());
      else if (event.type === "admitted" && (event.cachedTokens ?? 0) > 0)
        throw new Error("A prompt that was to be timed cold was found in the cache.");
    }
    return timesMs;
  }

  // A GPU compiles its kernels at their first use. Each first id is new, so that no prefix is shared.
  await run(Math.min(contextTokens, 512), 2, 0);
  const [start = 0, first = 0, ...rest] = await run(contextTokens, steps + 1, 1);
  return {
    context_tokens: contextTokens,
    first_token_ms: oneDecimal(first - start),
    prefill_tokens_per_second: oneDecimal((contextTokens * 1000) / (first - start)),
    decode_tokens_per_second: oneDecimal((steps * 1000) / ((rest.at(-1) ?? first) - first)),
    sent_bytes_per_step: engine.lastTraffic?.sentBytes ?? 0,
    read_bytes_per_step: engine.lastTraffic?.readBytes ?? 0,
  };
}
