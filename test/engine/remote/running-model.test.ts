import { expect, onTestFinished, test } from "vitest";
import { createRuntime } from "../../../src/index.ts";
import { areOtherModels, toBilledName } from "../../../src/model-names.ts";
import { chatUpstream } from "../../support/servers/chat-upstream.ts";
import { answers, KINDS, standIn } from "./support.ts";

async function connect(engine, servers, options = {}) {
  const runtime = await createRuntime({ engine, engineUrl: servers.map(({ url }) => url), tools: [], ...options });
  onTestFinished(() => runtime.close());
  return runtime;
}

async function provider(...ids) {
  const upstream = await chatUpstream(ids.map((id) => ({ id })));
  onTestFinished(upstream.close);
  return upstream;
}

test.each([
  ["openai.gpt-oss-120b-1:0", "gpt-oss-120b"],
  ["gpt-oss:20b", "gpt-oss-20b"],
  ["/hub/models--openai--gpt-oss-120b/snapshots/b5c939de", "gpt-oss-120b"],
  ["openai/gpt-oss-safeguard-20b", "gpt-oss-safeguard-20b"],
  ["/models/Qwen3-8B-Q4_K_M.gguf", "Qwen3-8B-Q4_K_M"],
  ["anthropic/claude-sonnet-4", "anthropic/claude-sonnet-4"],
])("%s is billed as %s", (name, billed) => {
  expect(toBilledName(name)).toBe(billed);
});

test.each([
  ["gpt-oss-20b", "openai/gpt-oss-120b", true],
  ["gpt-oss-20b", "gpt-oss-safeguard-20b", true],
  ["gpt-oss-20b", "claude-sonnet-4", true],
  ["Qwen/Qwen3-8B", "qwen3:32b", true],
  ["Qwen/Qwen3-30B-A3B", "qwen3:30b", false],
  ["deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "deepseek-r1:7b", false],
  ["HuggingFaceTB/SmolLM2-135M-Instruct", "/opt/llama.cpp/smollm2-135m-q8_0.gguf", false],
  ["gpt-oss-20b", "production-eu", false],
])("%s and %s are plainly other models: %s", (first, second, expected) => {
  expect(areOtherModels(first, second)).toBe(expected);
});

test.each(KINDS)("%s: the server's weights are what is billed, and another --model is refused", async (engine) => {
  const server = await standIn(engine, { weights: "/models/gpt-oss-120b", script: () => answers("Hi.") });
  const runtime = await connect(engine, [server]);
  const { model, usage } = await runtime.respond({ input: "Hi" });
  // The built-in book has $0.15 and $0.60 a million for it.
  const cost = usage.input_tokens * 150_000 + usage.output_tokens * 600_000;
  expect([model, usage.cost_pico_usd]).toEqual(["gpt-oss-120b", String(cost)]);
  await expect(connect(engine, [server], { model: "gpt-oss-20b" })).rejects.toThrow(
    /runs \/models\/gpt-oss-120b, which would be billed as gpt-oss-20b/,
  );
});

test("behind a provider, --engine-model alone or the only model names the bill", async () => {
  const both = await provider("openai/gpt-oss-20b", "openai/gpt-oss-120b");
  const named = await connect("chat", [both], { engineModel: "openai/gpt-oss-120b" });
  const only = await connect("chat", [await provider("meta/llama-3.3-70b")]);
  expect([named.model.id, only.model.id]).toEqual(["gpt-oss-120b", "meta/llama-3.3-70b"]);
});

test("a --model or a replica that contradicts the provider's model is refused", async () => {
  const [small, large] = [await provider("openai/gpt-oss-20b"), await provider("openai/gpt-oss-120b")];
  const contradicting = { model: "gpt-oss-20b", engineModel: "openai/gpt-oss-120b" };
  await expect(connect("chat", [large], contradicting)).rejects.toThrow(/would be billed as gpt-oss-20b/);
  await expect(connect("chat", [small, large])).rejects.toThrow(/every replica name the same model/);
});
