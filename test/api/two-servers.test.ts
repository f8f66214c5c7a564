/** What a client can do on one server with what it began on another. */
import { expect, test, vi } from "vitest";
import { itemsOf } from "../support/items.ts";
import { answers, collect, deferred, serveScript, thinks } from "../support/scripted.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";

const OUTPUT = thinks("Hm") + answers("one two three");
const PATIENTLY = { timeout: 60_000 };

onBoth((kind) => {
  async function pair(script) {
    const { settings } = await newPlace(kind);
    return [await serveScript(script, settings), await serveScript([answers("two")], settings)];
  }
  const rowsIn = async ({ services: { database } }, table) => database.read(database.sql.selectFrom(table).selectAll());

  test("a response is followed up, and its sealed reasoning opened, on the other server", async () => {
    const [one, two] = await pair([OUTPUT]);
    const { id, output } = await one.ask({ input: "FIRST", include: ["reasoning.encrypted_content"] });
    await two.ask({ input: "SECOND", previous_response_id: id });
    expect(two.lastPrompt()).toMatch(/FIRST.*one two three.*SECOND/s);
    const sealed = { type: "reasoning", encrypted_content: output[0].encrypted_content };
    expect((await two.ask({ input: [sealed, { role: "user", content: "Hi" }] })).status).toBe("completed");
    await expect(two.client.responses.retrieve("a\0b")).rejects.toMatchObject({ status: 404 });
  });

  test("a rate limit and a revocation hold on both", async () => {
    const servers = await pair([OUTPUT]);
    const key = as(await keyFor(servers[0].services, "ada", { requests_per_minute: 3 }));
    const outcomes = await Promise.allSettled(Array.from({ length: 10 }, (_, n) => servers[n % 2].ask({}, key)));
    expect(outcomes.map(({ reason }) => reason?.status ?? 200).sort()).toEqual([200, 200, 200, ...Array(7).fill(429)]);
    await servers[0].services.keys.revoke("ada", new Date());
    await expect(servers[1].ask({}, key)).rejects.toMatchObject({ status: 401 });
  });

  test("a background stream is resumed on the other server while it runs, with each event once", async () => {
    const gate = deferred();
    const [one, two] = await pair([{ output: OUTPUT, gate: gate.promise }]);
    const { id } = await one.ask({ background: true });
    const seen = [];
    for await (const event of await two.client.responses.retrieve(id, { stream: true, starting_after: 1 })) {
      seen.push(event);
      if (event.delta === " three") gate.resolve();
    }
    const all = await collect(await one.client.responses.retrieve(id, { stream: true }));
    expect([seen, seen.at(-1).type]).toEqual([all.slice(2), "response.completed"]);
    await vi.waitUntil(async () => (await rowsIn(two, "relayed_events")).length === 0, PATIENTLY);
  });

  test("it is cancelled or deleted from the other server, by its own key alone", async () => {
    const [one, two] = await pair([{ output: OUTPUT, gate: new Promise(() => {}) }]);
    const [ada, bob] = [as(await keyFor(one.services, "ada")), as(await keyFor(one.services, "bob"))];
    const { id } = await one.ask({ background: true }, ada);
    await one.engine.stalled;
    await expect(two.client.responses.cancel(id, bob)).rejects.toMatchObject({ status: 404 });
    const cancelled = await two.client.responses.cancel(id, ada);
    expect([cancelled.status, cancelled.usage.output_tokens, itemsOf(cancelled).length]).toEqual(["cancelled", 13, 2]);

    const second = await one.ask({ background: true }, ada);
    await two.client.responses.delete(second.id, ada);
    await expect(one.client.responses.retrieve(second.id, {}, ada)).rejects.toMatchObject({ status: 404 });
    expect(one.logged.filter(({ reason }) => reason === "cancelled")).toHaveLength(2);
  });

  test("a reader on the other server is told when the maker dies", async () => {
    const [one, two] = await pair([{ output: OUTPUT, gate: new Promise(() => {}) }]);
    const { id } = await one.ask({ background: true });
    const seen = [];
    for await (const event of await two.client.responses.retrieve(id, { stream: true })) {
      seen.push(event);
      if (event.delta === " three") await one.services.database.close(); // Its lease ends, as if it had died.
    }
    expect([seen.map((event) => event.sequence_number), seen.at(-1).type]).toEqual([
      [...seen.keys()],
      "response.failed",
    ]);
  });
});
