import { createLog } from "../assemble.ts";
import { connectTokens, remotePlacement } from "../assemble-remote.ts";
import { BENCH_CONTEXTS, BENCH_STEPS } from "../engine/onnx/measure.ts";
import { describePlacement } from "../engine/onnx/placement.ts";
import { measureRemote, type RemoteMeasurement } from "../engine/remote/measure.ts";
import { RuntimeError } from "../errors.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { table } from "./table.ts";

const HEAD: readonly string[] = ["context", "first token ms", "prefill tokens/s", "decode tokens/s"];

export async function benchRemote(settings: LoadedSettings, asJson: boolean): Promise<void> {
  if (settings.engine === "chat") {
    const problem = "A chat server cannot be given a prompt and an answer of set lengths, so it cannot be timed.";
    throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Use --engine vllm, sglang or llamacpp." });
  }
  const { name, engine, tokenizer } = await connectTokens(settings, createLog(settings.logLevel ?? "silent"));
  try {
    const placement = remotePlacement(settings, engine.contextTokens);
    console.error(describePlacement(placement));
    const steps = Math.min(BENCH_STEPS, engine.contextTokens >> 1);
    await measureRemote(engine, tokenizer, 2, 1); // The connection is opened before anything is timed.
    const results: RemoteMeasurement[] = [];
    for (const tokens of new Set(BENCH_CONTEXTS.map((it) => Math.min(it, engine.contextTokens - steps - 1)))) {
      console.error(`Measuring a context of ${tokens} tokens.`);
      results.push(await measureRemote(engine, tokenizer, tokens, steps));
    }
    console.log(asJson ? JSON.stringify({ model: name, placement, results }) : table(HEAD, results.map(Object.values)));
  } finally {
    await Promise.all([engine.close(), tokenizer.close()]);
  }
}
