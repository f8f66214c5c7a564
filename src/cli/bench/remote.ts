import { measureRemote } from "../../engine/remote/measure.ts";
import { RuntimeError } from "../../errors.ts";
import { createLog } from "../../runtime/assemble.ts";
import { connectTokenEngine, remotePlacement } from "../../runtime/assemble-remote.ts";
import type { LoadedSettings } from "../../settings/load.ts";
import { benchContexts } from "./contexts.ts";

export async function benchRemote(settings: LoadedSettings, asJson: boolean): Promise<void> {
  if (settings.engine === "chat") {
    const problem = "A chat server cannot be given a prompt and an answer of set lengths, so it cannot be timed.";
    throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Use --engine vllm, sglang or llamacpp." });
  }
  const { name, engine, tokenizer } = await connectTokenEngine(settings, createLog(settings.logLevel ?? "silent"));
  try {
    const placement = remotePlacement(settings, engine.contextTokens);
    await measureRemote(engine, tokenizer, 2, 1); // The connection is opened before anything is timed.
    const measure = (tokens: number, steps: number): Promise<object> => measureRemote(engine, tokenizer, tokens, steps);
    await benchContexts({ model: name, placement, moreHeadings: [], measure }, asJson);
  } finally {
    await Promise.all([engine.close(), tokenizer.close()]);
  }
}
