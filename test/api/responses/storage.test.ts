/** What one key may store and load, and that it costs the others nothing. */
import { copyFileSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { BodyMemory } from "../../../src/api/run/body-memory.ts";
import { Conversations } from "../../../src/store/conversations.ts";
import { statement } from "../../../src/store/database.ts";
import { writeSnapshot } from "../../../src/store/sqlite/snapshot.ts";
import { temporaryFolder } from "../../support/files.ts";
import { answers, collect, serveScript } from "../../support/scripted.ts";
import { newPlace, onBoth } from "../../support/store/databases.ts";
import { countRows, leftOver } from "../../support/store/history.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const MB = 2 ** 20;
const user = (content) => ({ role: "user", content });
const storage = async ({ server }, secret, method = "GET") =>
  (await fetch(`${server.url}/v1/storage`, { method, ...as(secret) })).json();

onBoth((kind) => {
  const serve = async (options) => {
    const place = await newPlace(kind);
    return { place, ...(await serveScript([answers("ok")], { ...place.settings, ...options })) };
  };

  test("a history that is sent again without ids is stored once, and keeps the ids that it is listed with", async () => {
    const { ask, client, services } = await serve();
    const [input, ids] = [[], []];
    for (let turn = 0; turn < 12; turn += 1) {
      input.push(user(`Question ${turn}`));
      ids.push((await ask({ input })).id);
      input.push({ role: "assistant", content: "ok" });
    }
    const items = await countRows(services.database, "links where item_id is not null");
    const [early, late] = await Promise.all(
      [ids[1], ids[11]].map((id) => collect(client.responses.inputItems.list(id, { order: "asc" }))),
    );
    // 23 items of input and 12 of output.
    expect([items, late.slice(0, 3), new Set(late.map(({ id }) => id)).size]).toEqual([35, early, 23]);
    for (const id of ids) await client.responses.delete(id);
    expect(await leftOver(services.database)).toEqual({});
  });

  test("a key at its quota keeps the answer that took it there, is refused before the model runs, and can make room", async () => {
    const served = await serve({ limits: { storageMb: 0.001 } });
    const { ask, client, engine, services } = served;
    const [ada, bob] = [await keyFor(services, "ada"), await keyFor(services, "bob", { storage_mb: 1 })];
    const { id } = await ask({}, as(ada));
    expect((await client.responses.retrieve(id, {}, as(ada))).output_text).toBe("ok");
    const refusal = { status: 429, code: "storage_quota_exceeded", message: expect.stringContaining("store: false") };
    await expect(ask({}, as(ada))).rejects.toMatchObject(refusal);
    await expect(client.conversations.create({}, as(ada))).rejects.toMatchObject(refusal);
    expect(engine.generations).toHaveLength(1);
    await Promise.all([ask({ store: false }, as(ada)), ask({}, as(bob)).then(() => ask({}, as(bob)))]);

    expect(await storage(served, ada)).toMatchObject({ limit_bytes: 1048, free_bytes: 0 });
    await client.responses.delete(id, as(ada));
    expect(await storage(served, ada)).toMatchObject({ used_bytes: 0, free_bytes: 1048 });
    await ask({}, as(ada));
    expect(await storage(served, bob, "DELETE")).toMatchObject({ used_bytes: 0, free_bytes: MB });
    expect((await storage(served, ada)).free_bytes).toBe(0);
  });

  test("erasing a revoked key leaves its ledger and the other keys' text, and none of its own in the file", async () => {
    const { ask, client, services, place } = await serve();
    const { database } = services;
    for (const name of ["ada", "bob"]) {
      const options = as(await keyFor(services, name));
      const text = `private-${name}`;
      await ask({ input: text, instructions: text }, options);
      await client.conversations.create({ metadata: { text }, items: [user(text)] }, options);
      await client.files.create({ file: new File([text], text), purpose: "user_data" }, options);
      await services.forKey(name).lists.put("a", [{ text }], { lifetimeMs: 1e9, note: text });
    }
    await services.keys.revoke("ada", new Date());
    expect((await place.json("keys", "erase", "ada")).erased_bytes).toBeGreaterThan(0);
    expect(await place.json("keys", "list")).toMatchObject([
      { name: "ada", stored_bytes: 0, spent_tokens: expect.toSatisfy((n) => n > 0) },
      {},
    ]);

    let folder = place.settings.dataDir;
    if (kind === "postgres") {
      await database.read(statement("checkpoint"));
      const where =
        "select current_setting('data_directory') || '/base/' || oid as folder from pg_database where datname = current_database()";
      [{ folder }] = await database.read(statement(where));
    }
    const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
    const holds = (text) => files.some(({ name }) => readFileSync(join(folder, name)).includes(text));
    expect([holds("private-ada"), holds("private-bob")]).toEqual([false, true]);
  });
});

test("a server without keys has no quota", async () => {
  const served = await serveScript([answers("ok")], { limits: { storageMb: 0.001 } });
  await served.ask().then(() => served.ask());
  expect(await storage(served, "")).toMatchObject({ key: null, limit_bytes: null, free_bytes: null });
});

test("a history past its size is not continued or added to, and can still be read and cut down", async () => {
  const { ask, client, services, engine } = await serveScript([answers("ok")], { limits: { conversationMb: 0.001 } });
  const tooLarge = { status: 400, code: "conversation_too_large" };
  const items = ["a", "b", "c"].map((id) => ({ type: "message", id, ...user("word ".repeat(60)) }));
  await expect(client.conversations.create({ items })).rejects.toMatchObject(tooLarge);
  await new Conversations(services.database, "").create({ id: "old", createdMs: 0, metadata: {} }, items);
  await expect(ask({ conversation: "old" })).rejects.toMatchObject({ ...tooLarge, param: "conversation" });
  await expect(client.conversations.items.create("old", { items: [user("more")] })).rejects.toMatchObject(tooLarge);
  expect(engine.generations).toHaveLength(0);

  expect((await collect(client.conversations.items.list("old", { limit: 2 }))).map(({ id }) => id)).toEqual([
    "c",
    "b",
    "a",
  ]);
  await client.conversations.items.delete("a", { conversation_id: "old" });
  const { id } = await ask({ conversation: "old" });
  await expect(ask({ previous_response_id: id, input: "word ".repeat(30) })).rejects.toMatchObject(tooLarge);
});

test("a history's size counts from its latest compaction", async () => {
  const { ask, client, lastPrompt } = await serveScript([answers("SUMMARY")], { limits: { conversationMb: 0.002 } });
  const { output } = await client.responses.compact({ model: "scripted", input: "Hello" });
  const { id } = await ask({
    input: [{ role: "assistant", content: "OLD ".repeat(600) }, output.at(-1), user("Next")],
  });
  await ask({ previous_response_id: id, input: "Last" });
  expect(lastPrompt()).toMatch(/SUMMARY.*Next.*Last/s);
  expect((await client.responses.inputItems.list(id)).data).toHaveLength(3);
});

test("stored history counts towards the memory for bodies, and another key still gets in", async () => {
  const script = [answers("ok")];
  const { ask, client, services, engine } = await serveScript(script, { intake: { bodiesMb: 0.01 } });
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const { id: conversation } = await client.conversations.create({ items: [user("word ".repeat(800))] }, ada);
  script[0] = { output: "", after: "stall" };
  const { id } = await ask({ conversation, background: true }, ada);
  await engine.stalled;
  script[0] = answers("ok");
  await expect(ask({ conversation }, ada)).rejects.toMatchObject({
    status: 503,
    message: expect.stringContaining("share"),
  });
  await ask({ input: "word ".repeat(800) }, bob);
  await client.responses.cancel(id, ada);
  await ask({ conversation }, ada);
});

test("metadata and listings are bounded or counted, and no route lets a key past its limits", async () => {
  const script = [{ output: "", after: "stall" }];
  const { ask, client, services, engine, server } = await serveScript(script, { intake: { bodiesMb: 0.2 } });
  const { conversations } = client;
  const ada = as(await keyFor(services, "ada", { storage_mb: 0.5 }));
  const stored = services.forKey("ada");
  const metadata = { text: "a".repeat(2 ** 16) };
  await expect(conversations.create({ metadata }, ada)).rejects.toMatchObject({ status: 400, param: "metadata" });
  const container = await client.containers.create({ name: "c" }, ada);
  const addFile = (n) =>
    stored.files.add({ id: `f${n}`, name: "f", purpose: "", container_id: null }, Buffer.of(), 1e9);
  await Promise.all(Array.from({ length: 300 }, (_, n) => addFile(n)));
  const { id } = await ask({ background: true }, ada);
  await engine.stalled;

  // An earlier release took metadata of any size.
  const old = { text: "a".repeat(2 ** 19) };
  await stored.conversations.create({ id: "old", createdMs: 0, metadata: old }, []);
  await expect(conversations.retrieve("old", ada)).rejects.toMatchObject({ status: 503 });
  await expect(client.files.list({}, ada)).rejects.toMatchObject({ status: 503 });
  expect(await client.files.list({ limit: 1 }, ada)).toMatchObject({ data: [{ id: "f99" }], has_more: true });
  await client.responses.cancel(id, ada);
  await vi.waitFor(async () => expect((await conversations.retrieve("old", ada)).metadata).toEqual(old));

  const full = { status: 429, code: "storage_quota_exceeded" };
  await stored.conversations.create({ id: "new", createdMs: 0, metadata: {} }, []);
  await expect(conversations.update("new", { metadata: { a: "b" } }, ada)).rejects.toMatchObject(full);
  await expect(client.containers.files.create(container.id, { file_id: "f0" }, ada)).rejects.toMatchObject(full);
  await conversations.update("old", { metadata: null }, ada);
  await conversations.update("new", { metadata: { a: "b" } }, ada);

  const spent = as(await keyFor(services, "bob", { budget_tokens: 0 }));
  for (const path of ["/v1/responses/input_tokens", "/v1/messages/count_tokens", "/tokenize", "/detokenize"]) {
    const reply = await fetch(server.url + path, { method: "POST", ...spent, body: "never read" });
    expect([path, reply.status]).toEqual([path, 429]);
  }
});

test("a key's requests leave as much memory free as they take, and no key is shut out of a small request", () => {
  const memory = new BodyMemory(16);
  const fits = (key, mb) => {
    const hold = memory.open(key);
    const release = hold.keep();
    try {
      hold.add(mb * MB);
      return release;
    } catch {
      return void release();
    }
  };
  const asked = [
    ["ada", 4],
    ["ada", 4],
    ["ada", 1],
    ["bob", 8],
    ["cy", 2],
    ["cy", 1],
    ["cy", 1],
  ];
  const releases = asked.map((request) => fits(...request));
  expect(releases.map(Boolean)).toEqual([true, true, false, true, false, true, false]);
  for (const release of releases) release?.();
  expect(Boolean(fits("cy", 17))).toBe(true);
});

test("a key whose budget is spent is refused before its body is read", async () => {
  const { ask, server, services } = await serveScript([answers("ok")]);
  const { headers } = as(await keyFor(services, "ada"));
  const { usage } = await ask({}, { headers });
  await services.keys.setLimits("ada", { budget_tokens: usage.total_tokens });
  const post = (path) => fetch(`${server.url}/v1/${path}`, { method: "POST", headers, body: "not JSON" });
  const replies = await Promise.all(
    ["responses", "responses/compact", "chat/completions", "completions", "messages"].map(post),
  );
  expect(replies.map(({ status }) => status)).toEqual([429, 429, 429, 429, 429]);
});

const LOSSES = {
  "its folder is deleted": (folder) => rmSync(folder, { recursive: true }),
  "another file takes its name": (folder, backup) => renameSync(backup, join(folder, "runtime.sqlite")),
  "a backup is copied over it": (folder, backup) => copyFileSync(backup, join(folder, "runtime.sqlite")),
};

test.each(Object.keys(LOSSES))("the server stops serving, and says why, when %s", async (loss) => {
  const { ask, server, dataDir, logged } = await serveScript([answers("ok")]);
  await ask();
  const backup = join(temporaryFolder(), "backup");
  writeSnapshot(join(dataDir, "runtime.sqlite"), backup);
  LOSSES[loss](dataDir, backup);
  await vi.waitUntil(
    () => logged.some(({ level, msg }) => level === 50 && /file has been (deleted|replaced)/.test(msg)),
    60_000,
  );
  await expect(ask({ store: false })).rejects.toMatchObject({ status: 503, code: "ledger_unavailable" });
  for (const path of ["health", "health/ready"]) expect((await fetch(`${server.url}/${path}`)).status).toBe(503);
});
