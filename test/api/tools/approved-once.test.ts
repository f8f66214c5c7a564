import { expect, test, vi } from "vitest";
import { answers, calls, collect, serveScript } from "../../support/scripted.ts";
import { scriptedTool } from "../../support/scripted-engine.ts";
import { newPlace, onBoth } from "../../support/store/databases.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { entriesOf } from "../../support/store/ledger.ts";

const tools = [{ type: "mcp", server_label: "book" }];
const callIn = ({ output }) => output.find(({ type }) => type === "mcp_call");

/** The model asks for a call, and then plays `later`, and from then on answers. */
async function asked(result, ...later) {
  const functions = [{ name: "note", parameters: { type: "object" } }];
  const book = Object.assign(scriptedTool(result), { list: async () => ({ functions }) });
  const script = [calls("book.note", '{"n":1}'), ...later];
  const served = await serveScript(() => script.shift() ?? answers("Done."), { tools: { book } });
  const { id, output } = await served.ask({ tools });
  const answer = { type: "mcp_approval_response", approval_request_id: output[1].id, approve: true };
  const body = { model: "scripted", tools, previous_response_id: id, input: [answer] };
  return { ...served, book, body, answer, request: output[1], approve: (more) => served.ask({ ...body, ...more }) };
}

test("a request that is sent again after a 500 gets the same call, which is made and billed once", async () => {
  const { approve, book, services, client, body, lastPrompt, ask } = await asked("Noted", { after: "throw" });
  await expect(approve()).rejects.toMatchObject({ status: 500 });
  const failedPrompt = lastPrompt();

  const stream = client.responses.stream(body);
  await collect(stream);
  const [again, third] = [await stream.finalResponse(), await approve()];
  expect(callIn(again)).toMatchObject({ status: "completed", arguments: '{"n":1}', output: "Noted" });
  expect([callIn(third), again.output_text, lastPrompt()]).toEqual([callIn(again), "Done.", failedPrompt]);
  const billed = (await entriesOf(services)).filter(({ tool_calls }) => tool_calls > 0);
  expect([book.calls.length, billed.length]).toEqual([1, 1]);

  await ask({ tools, previous_response_id: third.id, input: [] });
  expect(book.calls).toHaveLength(1);
});

test("of two at once, one is told to wait, and a call that was cut short is not tried again", async () => {
  const { approve, book, client, lastPrompt } = await asked("stall");
  const both = await Promise.allSettled([approve({ background: true }), approve({ background: true })]);
  expect(both.flatMap(({ reason }) => reason?.code ?? [])).toEqual(["conflict"]);
  await book.stalled;
  await expect(approve()).rejects.toMatchObject({ status: 409 });

  await client.responses.cancel(both.find(({ value }) => value).value.id);
  expect([callIn(await approve()).status, book.calls.length]).toEqual(["incomplete", 1]);
  expect(lastPrompt()).toContain("Error: this call has no result.");
});

test("a call whose response was lost is not tried again", async () => {
  const { approve, book, services } = await asked("Noted");
  const { database } = services;
  const write = database.write.bind(database);
  const isEnd = (query) => query.compile().sql.startsWith('update "responses" set "lease_id" = ?, "body"');
  const full = vi
    .spyOn(database, "write")
    .mockImplementation((queries) => (queries.some(isEnd) ? Promise.reject(new Error("disk full")) : write(queries)));
  await expect(approve()).rejects.toMatchObject({ code: "storage_failed" });
  full.mockRestore();
  expect([callIn(await approve()), book.calls.length]).toMatchObject([{ status: "completed", output: null }, 1]);
});

test("an approval is used up only by its own key's call, and then serves no other", async () => {
  const { approve, book, services, ask, request, answer } = await asked("Noted");
  await approve({ max_tool_calls: 0 });
  expect([book.calls.length, callIn(await approve()).output]).toEqual([0, "Noted"]);

  const input = [{ role: "user", content: "Hi" }, { ...request, arguments: '{"n":2}' }, answer];
  await expect(ask({ tools, input })).rejects.toThrow("has been used for another call");
  await ask({ tools, input }, as(await keyFor(services, "ada")));
  expect(book.calls).toEqual(['{"n":1}', '{"n":2}']);
});

test("an approval keeps the id that its client gave it, and is still used once", async () => {
  const { approve, book, client, answer } = await asked("stall");
  const mine = { ...answer, id: "mine" };
  const { id } = await approve({ input: [mine], background: true });
  await book.stalled;
  expect((await client.responses.inputItems.list(id)).data[0].id).toBe("mine");
  for (const item of [mine, { type: "item_reference", id: "mine" }])
    await expect(approve({ input: [item] })).rejects.toMatchObject({ status: 409 });
  await client.responses.cancel(id);
});

test("an approval that is sent again is a new item of its conversation", async () => {
  const { ask, client, request, answer } = await asked("Noted");
  const { id } = await client.conversations.create({ items: [{ role: "user", content: "Hi" }, request] });
  for (const _ of ["first", "again"]) await ask({ tools, conversation: id, input: [answer] });
  const { data } = await client.conversations.items.list(id);
  expect(new Set(data.filter(({ type }) => type === answer.type).map((item) => item.id)).size).toBe(2);
});

onBoth((kind) => {
  test.each([
    ["nothing is stored", `mcpr_${"0".repeat(32)}`, false, null],
    ["the client made up its id", "mine", true, "Noted"],
  ])("an approval that two servers get makes its call once, when %s", async (_, id, store, repeatedOutput) => {
    const { settings } = await newPlace(kind);
    const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions: [{ name: "note" }] }) });
    const serve = () => serveScript([answers("Done.")], { ...settings, tools: { book } });
    const servers = [await serve(), await serve()];
    const input = [
      { role: "user", content: "Hi" },
      { type: "mcp_approval_request", id, server_label: "book", name: "note", arguments: '{"n":1}' },
      { type: "mcp_approval_response", approval_request_id: id, approve: true },
    ];
    const approve = ({ ask }) => ask({ tools, input, store });
    await Promise.allSettled([...servers, ...servers].map(approve));
    for (const server of servers)
      expect(callIn(await approve(server))).toMatchObject({ status: "completed", output: repeatedOutput });
    expect(book.calls).toEqual(['{"n":1}']);
  });
});
