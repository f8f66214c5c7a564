import { randomUUID } from "node:crypto";
import type { Engine } from "../engine.ts";
import type { Measurement } from "../onnx/measure.ts";
import type { RemoteVocabulary } from "./protocol.ts";

type RemoteMeasurement = Omit<Measurement, `${string}_bytes_per_step`>;

/** Times a prompt that no cache can hold, and then `steps` tokens, as they arrive here. */
export async function measureRemote(
  engine: Engine,
  vocabulary: RemoteVocabulary,
  contextTokens: number,
  steps: number,
): Promise<RemoteMeasurement> {
  // Real words: a model answers random ids with invalid UTF-8, on which llama.cpp fails.
  const text = randomUUID() + " and so the list goes on".repeat(contextTokens);
  const prompt = (await vocabulary.encode([text])).slice(0, contextTokens);
  const generation = { prompt, maxTokens: steps + 1, stopIds: [], sampling: { temperature: 0, topP: 1, topK: 0 } };
  const startMs = performance.now();
  const timesMs: number[] = [];
  let computedTokens = contextTokens;
  for await (const event of engine.generate(generation, new AbortController().signal)) {
    if (event.type === "tokens") timesMs.push(...event.ids.map(() => event.atMs ?? performance.now()));
    else if ("cachedTokens" in event) computedTokens -= event.cachedTokens ?? 0;
  }
  const [firstMs = startMs, lastMs = firstMs] = [timesMs[0], timesMs.at(-1)];
  const rate = (tokens: number, ms: number): number => (ms > 0 ? Math.round((tokens * 10_000) / ms) / 10 : 0);
  return {
    context_tokens: contextTokens,
    first_token_ms: Math.round((firstMs - startMs) * 10) / 10,
    prefill_tokens_per_second: rate(computedTokens, firstMs - startMs),
    decode_tokens_per_second: rate(timesMs.length - 1, lastMs - firstMs),
  };
}
