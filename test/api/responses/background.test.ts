import { expect, test } from "vitest";
import { itemsOf } from "../../support/items.ts";
import { answers, collect, deferred, serveScript, thinks } from "../../support/scripted.ts";

const OUTPUT = thinks("Hm") + answers("one two three");
const replay = async (client, id, starting_after) =>
  collect(await client.responses.retrieve(id, { stream: true, starting_after }));

test("a background response is returned at once, and can be polled to its end", async () => {
  const gate = deferred();
  const { ask, client, engine } = await serveScript([{ output: OUTPUT, gate: gate.promise }]);
  const { id, status } = await ask({ background: true });
  await engine.stalled;
  expect([status, (await client.responses.retrieve(id)).status]).toEqual(["in_progress", "in_progress"]);
  await expect(ask({ previous_response_id: id })).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("in progress"),
  });
  const following = client.responses.stream({ response_id: id }).finalResponse();
  gate.resolve();
  expect(itemsOf(await following)).toEqual(["reasoning: Hm", "final_answer: one two three"]);
  expect(await client.responses.retrieve(id)).toMatchObject({
    status: "completed",
    background: true,
    usage: { output_tokens: 14 },
  });
});

test("its stream outlives a hang-up, and resumes after any event, before and after a restart", async () => {
  const gate = deferred();
  const { ask, client, server, dataDir } = await serveScript([{ output: OUTPUT, gate: gate.promise }]);
  const seen = [];
  for await (const event of await ask({ background: true, stream: true })) if (seen.push(event) === 4) break;
  const { id } = seen[0].response;
  const resumed = await client.responses.retrieve(id, { stream: true, starting_after: 3 });
  gate.resolve();
  const all = [...seen, ...(await collect(resumed))];
  expect(all.map((event) => event.sequence_number)).toEqual([...all.keys()]);
  expect(all.at(-1).type).toBe("response.completed");

  await server.close();
  const again = await serveScript([], { dataDir });
  expect(await replay(again.client, id)).toEqual(all);
  for (const after of all.keys()) expect(await replay(again.client, id, after)).toEqual(all.slice(after + 1));
});

test("cancelling stops it and keeps its usage; cancelling again changes nothing; deleting stops it too", async () => {
  const { ask, client, engine, logged } = await serveScript([{ output: OUTPUT, gate: new Promise(() => {}) }]);
  const { id } = await ask({ background: true });
  await engine.stalled;
  const cancelled = await client.responses.cancel(id);
  expect(cancelled).toMatchObject({ status: "cancelled", usage: { output_tokens: 13 } });
  expect(await client.responses.cancel(id)).toEqual(cancelled);

  await client.responses.delete((await ask({ background: true })).id);
  expect(logged.filter(({ msg }) => msg === "run settled").map(({ reason }) => reason)).toEqual([
    "cancelled",
    "cancelled",
  ]);
});

test("a shutdown stores it as cancelled", async () => {
  const { ask, engine, server, dataDir } = await serveScript([{ output: OUTPUT, gate: new Promise(() => {}) }]);
  const { id } = await ask({ background: true });
  await engine.stalled;
  await server.close();
  const { client } = await serveScript([], { dataDir });
  expect(await client.responses.retrieve(id)).toMatchObject({ status: "cancelled", usage: { output_tokens: 13 } });
});

test("another process leaves it alone while its lease lasts, and then reports it as failed", async () => {
  const maker = await serveScript([{ queued: true }]);
  const { id } = await maker.ask({ background: true });
  const { client } = await serveScript([], { dataDir: maker.dataDir });
  expect((await client.responses.retrieve(id)).status).toBe("in_progress");
  await maker.services.database.close(); // Its lease ends, as if it had died.
  expect(await client.responses.retrieve(id)).toMatchObject({ status: "failed", usage: null });
  expect(await replay(client, id, 5)).toMatchObject([{ type: "response.failed", sequence_number: 6 }]);
});

test("only a background response can be streamed again", async () => {
  const { ask, client } = await serveScript([OUTPUT]);
  await expect(replay(client, (await ask()).id)).rejects.toMatchObject({ status: 400, param: "stream" });
});
