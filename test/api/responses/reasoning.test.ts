import { expect, test } from "vitest";
import { Seal } from "../../../src/api/run/seal.ts";
import { ADD, calls, collect, serveScript, thinks } from "../../support/scripted.ts";

const THOUGHT = "Add the two 🦦.";
const SCRIPT = [thinks(THOUGHT) + calls("functions.add", "{}")];
const ENCRYPTED = ["reasoning.encrypted_content"];

const replying = (call, ...reasoning) => ({
  tools: [ADD],
  input: [
    { role: "user", content: "Hi" },
    ...reasoning,
    call,
    { type: "function_call_output", call_id: call.call_id, output: "3" },
  ],
});

test("reasoning renders the same however it comes back, or if only its call does", async () => {
  const { ask, lastPrompt } = await serveScript(SCRIPT);
  const [{ id, content, encrypted_content }, call] = (await ask({ tools: [ADD], include: ENCRYPTED })).output;
  const prompts = [];
  for (const items of [
    [{ type: "reasoning", summary: [], content }],
    [{ type: "reasoning", summary: [], content: null, encrypted_content }],
    [{ type: "reasoning", summary: [{ type: "summary_text", text: THOUGHT }] }],
    [{ type: "reasoning", id, summary: [] }],
    [{ type: "item_reference", id }],
    [],
  ]) {
    await ask(replying(call, ...items));
    prompts.push(lastPrompt());
  }
  expect(prompts[0]).toContain(
    `Hi‹end›‹start›assistant‹channel›analysis‹message›${THOUGHT}‹end›‹start›assistant‹channel›commentary to=functions.add `,
  );
  expect(new Set(prompts).size).toBe(1);
});

test("encrypted content is sent on request, or with store false, and opens only unchanged and with its data folder", async () => {
  const first = await serveScript(SCRIPT);
  const plain = await first.ask({ tools: [ADD] });
  expect(plain.output[0].encrypted_content).toBeUndefined();
  expect(
    (await first.client.responses.retrieve(plain.id, { include: ENCRYPTED })).output[0].encrypted_content,
  ).toBeTypeOf("string");
  const [{ encrypted_content: sealed }, call] = (await first.ask({ tools: [ADD], store: false })).output;
  expect(Buffer.from(sealed, "base64").includes("Add the")).toBe(false);
  await first.server.close();

  const restarted = await serveScript(SCRIPT, { dataDir: first.dataDir });
  const send = ({ ask }, encrypted_content) => ask(replying(call, { type: "reasoning", encrypted_content }));
  await send(restarted, sealed);
  expect(restarted.lastPrompt()).toContain(THOUGHT);
  const refusal = { status: 400, code: "invalid_encrypted_content", param: "input[1].encrypted_content" };
  await expect(send(await serveScript(SCRIPT), sealed)).rejects.toMatchObject(refusal);
  for (const at of [...sealed].keys()) {
    await expect(send(restarted, [...sealed].with(at, sealed[at] === "A" ? "B" : "A").join(""))).rejects.toMatchObject(
      refusal,
    );
  }
});

test("version 1 of the seal is plain AES-256-GCM, as WebCrypto makes it", async () => {
  const [key, iv, additionalData] = [Buffer.alloc(32, 7), Buffer.alloc(12, 9), Buffer.of(1)];
  const cryptoKey = await crypto.subtle.importKey("raw", key, "AES-GCM", false, ["encrypt"]);
  const body = await crypto.subtle.encrypt({ name: "AES-GCM", iv, additionalData }, cryptoKey, Buffer.from(THOUGHT));
  expect(new Seal(key, "").decrypt(Buffer.concat([additionalData, iv, Buffer.from(body)]).toString("base64"))).toBe(
    THOUGHT,
  );
  expect(new Seal(key, "").encrypt("a")).not.toBe(new Seal(key, "").encrypt("a"));
});

test.each([
  ["auto", undefined, "content"],
  ["auto", "auto", "summary"],
  ["raw", "auto", "content"],
  ["summary", undefined, "summary"],
])("with api.reasoning %s and summary %s, it is shown once, as %s", async (reasoning, summary, field) => {
  const { client } = await serveScript(SCRIPT, { api: { reasoning } });
  const stream = client.responses.stream({ input: "Hi", tools: [ADD], reasoning: { summary } });
  const deltas = (await collect(stream)).filter(({ type }) => /reasoning.*delta/.test(type));
  expect(new Set(deltas.map(({ type }) => type))).toEqual(
    new Set([`response.reasoning_${field === "summary" ? "summary_" : ""}text.delta`]),
  );
  expect(deltas.map(({ delta }) => delta).join("")).toBe(THOUGHT);
  expect((await stream.finalResponse()).output[0]).toMatchObject({
    content: [],
    summary: [],
    [field]: [{ text: THOUGHT }],
  });
});

test("hidden reasoning reaches the model again, and no client by any route", async () => {
  const { ask, client, lastPrompt } = await serveScript(SCRIPT, { api: { reasoning: "hidden" } });
  const { id: conversation } = await client.conversations.create();
  const events = await collect(
    await ask({ tools: [ADD], conversation, stream: true, reasoning: { summary: "auto" }, top_logprobs: 1 }),
  );
  const { id, output } = events.at(-1).response;
  const next = await ask(replying(output[1], output[0]));
  expect(lastPrompt()).toContain(THOUGHT);
  const seen = [
    events,
    await client.responses.retrieve(id),
    await collect(client.responses.inputItems.list(next.id)),
    await collect(client.conversations.items.list(conversation)),
  ];
  expect(JSON.stringify(seen)).not.toMatch(/ two|🦦/);
});

test("a remark that lost its phase does not end the turn, though reasoning parts it from its call", async () => {
  const { ask, lastPrompt } = await serveScript(SCRIPT);
  const thought = (text) => ({ type: "reasoning", content: [{ type: "reasoning_text", text }] });
  const call = { type: "function_call", call_id: "c", name: "add", arguments: "{}" };
  await ask(replying(call, thought("FIRST"), { role: "assistant", content: "Adding." }, thought("SECOND")));
  expect(lastPrompt()).toMatch(/FIRST.*commentary‹message›Adding\..*SECOND/);
});
