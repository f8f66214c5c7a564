import { expect, test } from "vitest";
import { spell } from "../../support/models/o200k.ts";
import { ADD, answers, calls, deferred, PYTHON, serveScript } from "../../support/scripted.ts";
import { commandsOn } from "../../support/store/ledger.ts";

const COMPACTS = { context_management: [{ type: "compaction", compact_threshold: 300 }] };
const BOOK = { type: "mcp", server_label: "book" };
const words = (count) => "word ".repeat(count);
const user = (content) => ({ role: "user", content });
const LONG = [user("First"), { role: "assistant", content: words(400) }];

async function serving(next = () => answers("ok"), { summary = "Summary.<|return|>", ...options } = {}) {
  const made = [];
  const call = async ({ input }) => made.push(input) && { output: words(150), failed: false };
  const list = async () => ({ functions: [{ name: "note", parameters: { type: "object" } }] });
  const book = { list, open: () => ({ call, close: async () => {} }), close: async () => {} };
  const script = ({ prompt }) => (spell(prompt.slice(-90)).includes("write only the summary") ? summary : next());
  const served = await serveScript(script, { tools: { book }, contextTokens: 1000, ...options });
  return { ...served, made, compact: (body) => served.client.responses.compact({ model: "scripted", ...body }) };
}

const approving = ({ id, output }) => ({
  previous_response_id: id,
  input: [{ type: "mcp_approval_response", approval_request_id: output.at(-1).id, approve: true }],
});

test("a history with an open call or approval is not compacted, and nothing is run or billed for trying", async () => {
  const script = [calls("book.note", "{}"), calls("functions.add", "{}")];
  const { ask, compact, made, engine } = await serving(() => script.shift());
  const [asking, calling] = [await ask({ tools: [BOOK] }), await ask({ tools: [ADD] })];
  for (const body of [
    { previous_response_id: asking.id },
    { ...approving(asking), tools: [BOOK] },
    { previous_response_id: calling.id },
  ])
    await expect(compact(body)).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining("waits for its result"),
    });
  expect([made, engine.generations.length]).toEqual([[], 2]);
});

test("an agent whose calls need approval is compacted too", async () => {
  const { ask, made, dataDir } = await serving(() => calls("book.note", "{}"));
  const responses = [await ask({ tools: [BOOK], ...COMPACTS })];
  while (made.length < 6) responses.push(await ask({ ...approving(responses.at(-1)), tools: [BOOK], ...COMPACTS }));
  expect(responses.filter(({ truncated }) => truncated)).toEqual([]);
  expect(responses.flatMap(({ output }) => output.map(({ type }) => type))).toContain("compaction");
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true });
});

test("instructions that are sent before a compaction item hold in the next turn too", async () => {
  const { ask, compact, lastPrompt } = await serving();
  const { output } = await compact({ input: [{ role: "developer", content: "Old rule" }, user("Hi")] });
  const { id } = await ask({ input: [{ role: "developer", content: "New rule" }, ...output, user("Go")] });
  await ask({ previous_response_id: id });
  expect(lastPrompt().match(/\w+ rule/g)).toEqual(["New rule"]);
});

test("a compaction does not hide what its conversation gained while it ran", async () => {
  const gate = deferred();
  const { ask, client, engine, lastPrompt } = await serving(() => ({ output: answers("ok"), gate: gate.promise }));
  const { id: conversation } = await client.conversations.create({ items: LONG });
  const running = ask({ conversation, ...COMPACTS });
  await engine.stalled;
  await client.conversations.items.create(conversation, { items: [user("A late fact")] });
  gate.resolve();
  expect((await running).output[0].type).toBe("compaction");
  await ask({ conversation });
  expect(lastPrompt()).toContain("A late fact");
});

test("a stored compaction names an inline file, and does not hold its bytes", async () => {
  const { ask, client } = await serving();
  const bytes = Buffer.alloc(100_000, "otter");
  const file = { type: "input_file", filename: "a.txt", file_data: bytes.toString("base64") };
  const { output } = await ask({ input: [user([file]), ...LONG, user("Go")], tools: [PYTHON], ...COMPACTS });
  expect(output[0].encrypted_content.length).toBeLessThan(2000);
  expect(await (await client.files.content(output[0].files[0].file_id)).text()).toBe(bytes.toString());
});

test("a call, or a task, that is larger than the context keeps its two ends", async () => {
  const { ask, compact, lastPrompt } = await serving();
  const text = `Start ${words(1200)} End`;
  const call = { type: "function_call", call_id: "1", name: "add", arguments: JSON.stringify({ text }) };
  await ask({
    input: [user("Q"), call, { type: "function_call_output", call_id: "1", output: "Done" }],
    truncation: "auto",
  });
  expect(lastPrompt()).toMatch(/Start.*middle is left out.*End.*Done/s);
  await ask({ input: (await compact({ input: [user(text), { role: "assistant", content: "Yes" }] })).output });
  expect(lastPrompt()).toMatch(/Start.*middle is left out.*End.*Summary/s);
});

test("a summary that is cut off says so, to the client and to the model", async () => {
  const { ask, lastPrompt } = await serving(undefined, { summary: words(200) });
  const { round_details } = await ask({ input: [...LONG, user("Go")], ...COMPACTS });
  expect([round_details[0].repairs, lastPrompt()]).toEqual([
    ["summary_cut"],
    expect.stringContaining("summary was cut off"),
  ]);
});

test("a history that has reached its size can still be compacted", async () => {
  const { ask } = await serving(undefined, { limits: { conversationMb: 2400 / 2 ** 20 } });
  const { id } = await ask({ input: [...LONG, user("Go")] });
  await expect(ask({ previous_response_id: id })).rejects.toMatchObject({ code: "conversation_too_large" });
  const compacted = await ask({ previous_response_id: id, ...COMPACTS });
  expect(compacted.output[0].type).toBe("compaction");
});
