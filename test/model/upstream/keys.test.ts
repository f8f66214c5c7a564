/** Keys share one account at the provider. */
import { expect, test } from "vitest";
import { ADD } from "../../support/scripted.ts";
import { DONE, delta, finishes, reports, says, serveUpstream } from "../../support/servers/chat-upstream.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const { upstream, ask, client, services, entries } = await serveUpstream();
const [ann, bob] = [as(await keyFor(services, "ann")), as(await keyFor(services, "bob"))];
const ANSWER = [says("Done."), finishes(), reports(80, 5), DONE];

test("each key's prompts begin in a way of its own, so that no cached prefix is shared", async () => {
  upstream.plays(ANSWER);
  const secret = { instructions: "The code is 4711." };
  const { id } = await ask(secret, ann);
  await ask(secret, bob);
  await ask({}, ann);
  const [anns, bobs, bare] = upstream.requests.map(({ messages }) => messages[0]);
  expect(bare).toEqual({ role: "system", content: expect.stringMatching(/^Session \d{12}$/) });
  expect(anns.content).toBe(`${bare.content}\n\nThe code is 4711.`);
  expect(bobs.content).toMatch(/^Session \d{12}\n\nThe code is 4711\.$/);
  expect(bobs.content).not.toBe(anns.content);

  const body = { model: "scripted", input: "Hi" };
  const counted = await client.responses.inputTokens.count({ ...body, ...secret }, ann);
  const [entry] = await entries(id);
  expect([entry.input_tokens, entry.own_input_tokens]).toEqual([80, counted.input_tokens]);
});

test("a call's signature is stored unreadably, and goes back only for its key", async () => {
  const extra_content = { thought_signature: "c2lnbmVk" };
  const call = { index: 0, id: "theirs", function: { name: "add", arguments: "{}" }, extra_content };
  upstream.plays([delta({ tool_calls: [call] }), finishes("tool_calls"), DONE], ANSWER);
  const body = { tools: [ADD], store: false };
  const { output } = await ask(body, ann);
  const result = { type: "function_call_output", call_id: output[0].call_id, output: "3" };
  for (const key of [ann, bob])
    await ask({ ...body, input: [{ role: "user", content: "Hi" }, ...output, result] }, key);
  const sent = upstream.requests.slice(1).map(({ messages }) => messages[2].tool_calls[0].extra_content);
  expect(sent).toEqual([extra_content, undefined]);

  const { database } = services;
  const stored = JSON.stringify(await database.read(database.sql.selectFrom("stored_values").selectAll()));
  expect([stored.includes("sealed"), stored.includes("c2lnbmVk")]).toEqual([true, false]);
});
