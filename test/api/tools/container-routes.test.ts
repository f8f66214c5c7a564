/** OpenAI's routes for containers, through its own client. */
import { afterAll, expect, test } from "vitest";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { servePython } from "../../support/python-server.ts";
import { answers, collect, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";
import { newPlace, onBoth } from "../../support/store/databases.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { hasNative, PYTHON as SETTINGS } from "../../tools/support.ts";

const DAY_MS = 86_400_000;
const NOT_FOUND = { status: 404 };
const upload = (client, name, text, more) =>
  client.files.create({ file: new File([text], name), purpose: "user_data", ...more });
const paths = async (client, id) => (await collect(client.containers.files.list(id))).map(({ path }) => path).sort();

let python: PythonTool | undefined;
afterAll(() => python?.close());

onBoth((kind) => {
  async function serve(script = [], options = {}) {
    const clock = { nowMs: 0 };
    const { databaseUrl } = (await newPlace(kind)).settings;
    return { clock, ...(await serveScript(script, { databaseUrl, now: () => new Date(clock.nowMs), ...options })) };
  }

  test("a container is created, listed, read and deleted, with its files", async () => {
    const { client } = await serve();
    const [first, second] = [await upload(client, "a.csv", "1,2"), await upload(client, "b.csv", "3")];
    const expires_after = { anchor: "last_active_at", minutes: 20 };
    const made = await client.containers.create({ name: "sales", file_ids: [first.id], expires_after });
    expect(made).toMatchObject({ object: "container", name: "sales", status: "running", created_at: 0, expires_after });
    expect(await client.containers.retrieve(made.id)).toEqual(made);
    const others = await Promise.all(["x", "y"].map((name) => client.containers.create({ name })));
    const ids = [made, ...others].map(({ id }) => id).sort();
    expect((await collect(client.containers.list({ limit: 2, order: "asc" }))).map(({ id }) => id)).toEqual(ids);
    expect((await client.containers.list({ name: "sales" })).data).toEqual([made]);

    const within = { container_id: made.id };
    await client.containers.files.create(made.id, { file_id: second.id });
    await client.containers.files.create(made.id, { file: new File(["old"], "é.txt") });
    const put = await client.containers.files.create(made.id, { file: new File(["otter"], "é.txt") });
    expect(put).toMatchObject({
      object: "container.file",
      ...within,
      path: "/mnt/data/é.txt",
      bytes: 5,
      source: "user",
    });
    expect(await client.containers.files.retrieve(put.id, within)).toEqual(put);
    expect(await (await client.containers.files.content.retrieve(put.id, within)).text()).toBe("otter");
    await client.containers.files.delete(second.id, within);
    expect(await paths(client, made.id)).toEqual(["/mnt/data/a.csv", "/mnt/data/é.txt"]);
    await expect(client.containers.files.retrieve(second.id, within)).rejects.toMatchObject(NOT_FOUND);

    await client.containers.delete(made.id);
    await expect(client.containers.retrieve(made.id)).rejects.toMatchObject(NOT_FOUND);
    expect((await client.files.list()).data.map(({ filename }) => filename).sort()).toEqual(["a.csv", "b.csv"]);
  });

  test("a file that another container has too outlasts the one that it was uploaded to", async () => {
    const { client } = await serve();
    const [first, second] = await Promise.all(["a", "b"].map((name) => client.containers.create({ name })));
    const { id } = await client.containers.files.create(first.id, { file: new File(["otter"], "x.txt") });
    await client.containers.files.create(second.id, { file_id: id });
    await client.containers.delete(first.id);
    expect(await paths(client, second.id)).toEqual(["/mnt/data/x.txt"]);
  });

  test("another key finds nothing of it, and cannot put its own or the owner's files anywhere", async () => {
    const { client, services, ask } = await serve([answers("ok")]);
    const bob = as(await keyFor(services, "bob"));
    client.apiKey = await keyFor(services, "ada");
    const { containers } = client;
    const { id } = await containers.create({ name: "private" });
    const file = await containers.files.create(id, { file: new File(["a"], "a") });
    const within = { container_id: id };
    for (const attempt of [
      () => containers.retrieve(id, bob),
      () => containers.delete(id, bob),
      () => containers.create({ name: "", file_ids: [file.id] }, bob),
      () => containers.files.list(id, {}, bob),
      () => containers.files.create(id, { file: new File(["b"], "a") }, bob),
      () => containers.files.content.retrieve(file.id, within, bob),
      () => containers.files.delete(file.id, within, bob),
      () => ask({ tools: [{ ...PYTHON, container: id }] }, bob),
    ])
      await expect(attempt()).rejects.toMatchObject(NOT_FOUND);
    expect((await containers.list({}, bob)).data).toEqual([]);
    expect(await paths(client, id)).toEqual(["/mnt/data/a"]);
  });

  test("a file lasts while a container or a conversation needs it, but not past the expiry that was asked for", async () => {
    const result = { output: "", failed: false, files: [{ name: "made", bytes: Uint8Array.of(1) }] };
    const tool = { open: () => ({ call: async () => result, rest() {}, close: async () => {} }), close() {} };
    const { client, clock, ask, services } = await serve([runsPython("1"), answers("ok")], { tools: { python: tool } });
    const brief = await upload(client, "brief", "", { expires_after: { anchor: "created_at", seconds: 3600 } });
    const [sent, boxed] = [await upload(client, "sent", "1"), await upload(client, "boxed", "2")];
    await upload(client, "unused", "3");
    const conversation = (await client.conversations.create()).id;
    const content = [sent, brief].map(({ id }) => ({ type: "input_file", file_id: id }));
    const { output } = await ask({ conversation, tools: [PYTHON], input: [{ role: "user", content }] });
    const expires_after = { anchor: "last_active_at", minutes: 40 * 24 * 60 };
    await client.containers.create({ name: "box", file_ids: [boxed.id], expires_after });
    async function leftOnDay(day) {
      clock.nowMs = day * DAY_MS;
      const { responses, files } = services.forKey(null);
      await responses.sweep();
      await files.sweep();
      const rows = await services.database.read(services.database.sql.selectFrom("files").select("name"));
      const listed = (await client.files.list()).data.map(({ filename }) => filename).sort();
      expect(rows.map(({ name }) => name).sort()).toEqual(listed);
      return listed;
    }
    expect(await leftOnDay(1)).toEqual(["boxed", "made", "sent", "unused"]);
    expect(await leftOnDay(31)).toEqual(["boxed", "made", "sent"]);
    expect(await leftOnDay(41)).toEqual(["made", "sent"]);
    expect((await client.containers.list()).data).toMatchObject([{ id: output[0].container_id }]);
    await client.conversations.delete(conversation);
    expect([await leftOnDay(41), (await client.containers.list()).data]).toEqual([[], []]);
  });

  test("uploads count towards the key's storage", async () => {
    const { client, services } = await serve();
    client.apiKey = await keyFor(services, "ada", { storage_mb: 1 });
    const { id } = await client.containers.create({ name: "" });
    const text = "x".repeat(600_000);
    const put = await client.containers.files.create(id, { file: new File([text], "a") });
    const full = { code: "storage_quota_exceeded" };
    await expect(upload(client, "b", text)).rejects.toMatchObject(full);
    await expect(client.containers.files.create(id, { file: new File([text], "b") })).rejects.toMatchObject(full);
    await client.containers.files.delete(put.id, { container_id: id });
    expect(await upload(client, "b", text)).toMatchObject({ bytes: 600_000 });
  });
});

test("what a container cannot have is refused by name", async () => {
  const { client } = await serveScript([]);
  for (const [body, param] of [
    [{ name: undefined }, "name"],
    [{ name: "a\0" }, "name"],
    [{ memory_limit: "16g" }, "memory_limit"],
    [{ network_policy: { type: "allowlist", allowed_domains: ["a.example"] } }, "network_policy.type"],
    [{ skills: [{ type: "skill_reference", skill_id: "a" }] }, "skills"],
    [{ expires_after: { anchor: "last_active_at", minutes: 0 } }, "expires_after.minutes"],
  ])
    await expect(client.containers.create({ name: "a", ...body })).rejects.toMatchObject({ status: 400, param });
  expect((await client.containers.list()).data).toEqual([]);
});

test.runIf(hasNative)("python sees what is put in and deleted, and each use renews the container", async () => {
  python = new PythonTool({ ...SETTINGS, sandbox: "native" });
  let nowMs = 0;
  const { client, run, lastPrompt } = await servePython(python, { now: () => new Date(nowMs) });
  const expires_after = { anchor: "last_active_at", minutes: 1 };
  const { id: container } = await client.containers.create({ name: "", expires_after });
  const first = await client.containers.files.create(container, { file: new File(["one"], "a") });
  nowMs = 50_000;
  expect((await run("x = open('a').read(); open('out', 'w').write(x)", { container })).printed).toBe("3");
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/a", 3 bytes]');
  nowMs = 100_000;
  await client.containers.files.create(container, { file: new File(["two"], "b") });
  await client.containers.files.delete(first.id, { container_id: container });
  const listing = "import os; open('out', 'a').write('!'); x, sorted(os.listdir())";
  expect((await run(listing, { container })).printed).toBe("('one', ['b', 'out'])");
  expect((await client.containers.files.list(container, { order: "asc" })).data).toMatchObject([
    { path: "/mnt/data/b", source: "user" },
    { path: "/mnt/data/out", source: "assistant", bytes: 4 },
  ]);
  await client.files.delete((await client.containers.files.list(container, { order: "asc" })).data[0].id);
  expect((await run("os.listdir()", { container })).printed).toBe("['out']");
  nowMs = 160_000;
  await expect(run("1", { container })).rejects.toMatchObject(NOT_FOUND);
});
