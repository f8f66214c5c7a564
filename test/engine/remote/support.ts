import { once } from "node:events";
import { connectEngine } from "../../../src/engine/remote/connect.ts";
import { kept } from "../../support/kept.ts";
import { ids, tokenizer } from "../../support/models/o200k.ts";
import { startStandIn } from "../../support/servers/stand-ins.ts";

export const KINDS = ["vllm", "sglang", "llamacpp"];
export const STOP_IDS = [200002, 200012];

/** A script's steps: one for each token. */
export const says = (text) => ids(text).map((id) => [id]);
export const answers = (text) => says(`<|channel|>final<|message|>${text}<|return|>`);
export const stalls = (response) => once(response, "close");

export const standIn = async (kind, options) =>
  kept(await startStandIn(kind, { idsOf: ids, bytesOf: tokenizer.bytesOf, script: () => answers("Hi"), ...options }));

export async function engineOn(kind, servers, options = {}) {
  const warnings = [];
  const log = { info() {}, warn: (_, message) => warnings.push(message) };
  const timing = { connectSeconds: 20, silenceSeconds: 20, healthSeconds: 3600, retries: 1 };
  const engine = await connectEngine({
    ...{ kind, name: "gpt-oss-20b", vocabulary: tokenizer, stopIds: STOP_IDS, secret: Buffer.from("secret") },
    ...{ handOver: ids("<|end|><|start|>assistant"), pool: { ...timing, log, urls: servers.map(({ url }) => url) } },
    ...options,
  });
  return Object.assign(kept(engine), { warnings });
}

export const generation = (fields) => ({
  ...{ prompt: ids("<|start|>user<|message|>Hello<|end|><|start|>assistant"), maxTokens: 100, stopIds: STOP_IDS },
  ...{ sampling: { temperature: 1, topP: 1, topK: 0 }, ...fields },
});

/** All that one round gives. `cached` is the last word on it. */
export async function drain(engine, fields, signal = new AbortController().signal) {
  const round = { types: [], ids: [], scores: [], cached: undefined, error: undefined };
  try {
    for await (const event of engine.generate(generation(fields), signal)) {
      round.types.push(event.type);
      if (event.type !== "tokens") round.cached = event.cachedTokens;
      round.ids.push(...(event.ids ?? []));
      round.scores.push(...(event.scores ?? []));
    }
  } catch (error) {
    round.error = error;
  }
  return round;
}
