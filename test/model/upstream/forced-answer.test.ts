import { expect, test } from "vitest";
import { PYTHON } from "../../support/scripted.ts";
import {
  callsFunction,
  DONE,
  finishes,
  reasons,
  says,
  serveUpstream,
  stalls,
} from "../../support/servers/chat-upstream.ts";
import { verdictOf } from "../../support/store/ledger.ts";

const { upstream, ask, services } = await serveUpstream();
const CALL = [callsFunction("python", '{"code":"1+1"}'), finishes("tool_calls"), DONE];
const ANSWER = [says("Done."), finishes(), DONE];

test("an upstream at the limit on calls gets a note and no tools", async () => {
  upstream.plays(CALL, CALL, ANSWER);
  const response = await ask({ tools: [PYTHON], max_tool_calls: 1 });
  expect(response).toMatchObject({ status: "completed", answer_forced: "max_tool_calls", output_text: "Done." });
  expect(upstream.requests.map(({ tools }) => tools?.length)).toEqual([1, 1, undefined]);
  expect(upstream.requests[2].messages.at(-1)).toMatchObject({
    role: "tool",
    content: expect.stringMatching(/^The call was not made.*Give your final answer now/s),
  });
});

test("an upstream is hung up on at the reasoning budget, and is shown its own reasoning with the note", async () => {
  upstream.plays([reasons("one two"), reasons(" three"), reasons(" four"), stalls], ANSWER);
  const response = await ask({ tools: [PYTHON], thinking_token_budget: 3 });
  expect(response).toMatchObject({ status: "completed", answer_forced: "reasoning_budget", output_text: "Done." });
  expect(upstream.requests[1].tools).toBeUndefined();
  expect(upstream.requests[1].messages.slice(-2)).toMatchObject([
    { role: "assistant", content: expect.stringContaining("one two three four") },
    { role: "user", content: expect.stringMatching(/^Your budget for reasoning is spent/) },
  ]);
  expect((await verdictOf(services.ledger)).fault).toBeNull();
});
