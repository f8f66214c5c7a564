import { expect, test } from "vitest";
import { sendEvent } from "../../support/servers/loopback.ts";
import { drain, engineOn, standIn } from "./support.ts";

const server = await standIn("sglang");
const engine = await engineOn("sglang", [server]);
const plays = (...events) => {
  server.options.script = () => events.map((event) => (response) => sendEvent(response, event));
};

test.each(["vllm", "sglang"])("%s generates with the adapter that is named, and otherwise with none", async (kind) => {
  const own = await standIn(kind);
  for (const servedAs of ["tuned", "served", undefined]) await drain(await engineOn(kind, [own], { servedAs }));
  expect(own.rounds.map(({ model }) => model)).toEqual(["tuned", "served", "served"]);
});

test("an event whose lists have grown past its counts loses no id, and repeats none", async () => {
  const event = (output_ids, completion_tokens, finish_reason = null) => {
    const output_token_logprobs = output_ids.map((id) => [-id, id, null]);
    return { output_ids, meta_info: { prompt_tokens: 7, completion_tokens, finish_reason, output_token_logprobs } };
  };
  plays(
    event([11, 12], 1),
    event([11, 12], 2),
    event([11, 12, 13, 14], 3),
    event([11, 12, 13, 14], 4, { type: "length" }),
  );
  const { ids, scores } = await drain(engine, { maxTokens: 4, topLogprobs: 0 });
  expect([ids, scores.map(({ logprob }) => -logprob)]).toEqual([
    [11, 12, 13, 14],
    [11, 12, 13, 14],
  ]);
});

test("a prompt that is too long is refused inside the stream, or by an abort, and admits nothing", async () => {
  const message = "Request prompt exceeds the KV memory budget: input_len=7.";
  plays({ output_ids: [], meta_info: { finish_reason: { type: "abort", message, status_code: 400 } } });
  const refused = { types: [], error: { code: "context_length_exceeded" } };
  expect([await drain(engine), await drain(engine, { maxTokens: 5000 })]).toMatchObject([refused, refused]);
});
