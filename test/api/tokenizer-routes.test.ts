import { expect, test } from "vitest";
import { serveScript } from "../support/scripted.ts";

async function start() {
  const { server } = await serveScript([]);
  return async (path, body) => {
    const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    return (await fetch(`${server.url}${path}`, body && post)).json();
  };
}

test("a client finds the stop token's id, and a text survives the way there and back", async () => {
  const ask = await start();
  expect(await ask("/tokenizer_info")).toMatchObject({
    eos_token: "<|return|>",
    model_max_length: 4096,
  });
  const prompt = "Hello world<|return|>";
  // The ids are tiktoken's, for o200k_harmony.
  const tokens = [13225, 2375, 200002];
  expect(await ask("/tokenize", { prompt, add_special_tokens: false, return_token_strs: true })).toEqual({
    count: 3,
    max_model_len: 4096,
    tokens,
    token_strs: ["Hello", " world", "<|return|>"],
  });
  expect(await ask("/detokenize", { tokens })).toEqual({ prompt });
  expect((await ask("/tokenize", { prompt: "" })).tokens).toEqual([]);
  expect((await ask("/tokenize", { prompt: " a".repeat(5000) })).count).toBe(5000);
});

test("a bad request is refused by name", async () => {
  const ask = await start();
  for (const [path, body, param] of [
    ["/tokenize", { messages: [] }, "messages"],
    ["/tokenize", { prompt: "a".repeat(1_000_001) }, "prompt"],
    ["/tokenize", { prompt: "a", model: "another" }, "model"],
    ["/detokenize", { tokens: [-1] }, "tokens"],
    ["/tokenizer_info?model=another", undefined, "model"],
  ])
    expect((await ask(path, body)).error.param, path).toBe(param);
});
