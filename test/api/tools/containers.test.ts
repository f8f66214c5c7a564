/** Python's state and files between requests, with the real sandbox and a scripted model. */
import { toFile } from "openai";
import { afterAll, expect, test, vi } from "vitest";
import { loadSettings } from "../../../src/settings/load.ts";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { answers, CODE_EXECUTION, collect, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const real = new PythonTool((await loadSettings({}, process.env)).python);
afterAll(() => real.close());

/** `run(code)` sets what the model does next. `open` counts the sessions that are not closed. */
async function withPython(options) {
  const script = ["", answers("See [it](sandbox:/mnt/data/out.csv).")];
  const sessions = { open: 0 };
  const open = () => {
    const session = real.open();
    sessions.open += 1;
    return {
      call: (...given) => session.call(...given),
      rest: () => session.rest(),
      close: () => session.close().then(() => sessions.open--),
    };
  };
  const served = await serveScript(script, { tools: { python: { open, close: async () => {} } }, ...options });
  const will = (code) => script.splice(0, 1, runsPython(code));
  const run = async (code, body, call) => {
    will(code);
    const response = await served.ask({ tools: [PYTHON], ...body }, call);
    return { ...response, printed: response.output[0].outputs[0].logs };
  };
  return { ...served, sessions, will, run };
}

const FORGOTTEN = /NameError/;
const base64 = (text) => Buffer.from(text).toString("base64");

test("state follows a previous response, a history sent back or a container's id, and nothing else", async () => {
  const { run } = await withPython();
  const first = await run("x = 1; x");
  const second = await run("x += 1; x", { previous_response_id: first.id });
  const third = await run("x += 1; x", { store: false, input: [...second.output, { role: "user", content: "More" }] });
  const fourth = await run("x += 1; x", { tools: [{ ...PYTHON, container: first.output[0].container_id }] });
  expect([first, second, third, fourth].map(({ printed }) => printed)).toEqual(["1", "2", "3", "4"]);
  expect((await run("x")).printed).toMatch(FORGOTTEN);
});

test("another key that has the container's id gets none of its state, and leaves it whole", async () => {
  const { run, services } = await withPython();
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const tools = [{ ...PYTHON, container: (await run("x = 1", {}, ada)).output[0].container_id }];
  expect((await run("x", { tools }, bob)).printed).toMatch(FORGOTTEN);
  expect((await run("x", { tools }, ada)).printed).toBe("1");
});

test("state ends after its idle time, when others need its room, and at shutdown", async () => {
  const brief = await withPython({ containers: { idleSeconds: 0.01 } });
  const { id } = await brief.run("x = 1");
  await vi.waitUntil(() => brief.sessions.open === 0, { timeout: 60_000 });
  expect((await brief.run("x", { previous_response_id: id })).printed).toMatch(FORGOTTEN);

  const { run, sessions, server } = await withPython({ containers: { kept: 1 } });
  const [older, newer] = [await run("x = 1"), await run("x = 2")];
  expect((await run("x", { previous_response_id: newer.id })).printed).toBe("2");
  expect((await run("x", { previous_response_id: older.id })).printed).toMatch(FORGOTTEN);
  await server.close();
  expect(sessions.open).toBe(0);
});

test("files go in, inline or uploaded, and what python makes can be fetched by its key alone", async () => {
  const { run, client, lastPrompt, services } = await withPython();
  const bob = as(await keyFor(services, "bob"));
  client.apiKey = await keyFor(services, "ada");
  const upload = await client.files.create({
    file: await toFile(Buffer.of(0, 255, 10), "données.bin"),
    purpose: "user_data",
  });
  const content = [
    { type: "input_file", filename: "C:\\Users\\a\\in.csv", file_data: `data:text/csv;base64,${base64("a,b\r\n")}` },
    { type: "input_text", text: "Join them" },
  ];
  const code = "open('out.csv', 'wb').write(open('in.csv', 'rb').read() + open('données.bin', 'rb').read())";
  const tools = [{ ...PYTHON, container: { type: "auto", file_ids: [upload.id] } }];
  const response = await run(code, { input: [{ role: "user", content }], tools });
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/in.csv", 5 bytes]\n\nJoin them');
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/données.bin", 3 bytes]');

  const [{ files, container_id }, message] = response.output;
  expect(files).toMatchObject([{ filename: "out.csv", bytes: 8 }]);
  const { file_id } = files[0];
  expect(message.content[0].annotations).toEqual([
    { type: "container_file_citation", container_id, file_id, filename: "out.csv", start_index: 9, end_index: 34 },
  ]);
  const fetched = await client.containers.files.content.retrieve(file_id, { container_id });
  expect([...Buffer.from(await fetched.arrayBuffer())]).toEqual([97, 44, 98, 13, 10, 0, 255, 10]);
  expect(fetched.headers.get("content-disposition")).toMatch(/^attachment/);
  expect((await client.containers.files.list(container_id)).data).toMatchObject([
    { id: file_id, path: "/mnt/data/out.csv", source: "assistant" },
    { path: "/mnt/data/in.csv", source: "user" },
    { id: upload.id, source: "user" },
  ]);
  await expect(client.files.content(file_id, bob)).rejects.toMatchObject({ status: 404 });
  await expect(run("1", { tools }, bob)).rejects.toMatchObject({ status: 404 });

  // A follow-up does not put the input back over what the model has done to it.
  const edited = await run("open('in.csv', 'w').write('new')", { previous_response_id: response.id });
  expect((await run("print(open('in.csv').read())", { previous_response_id: edited.id })).printed).toBe("new");
  await client.files.delete(file_id);
  await expect(client.files.retrieve(file_id)).rejects.toMatchObject({ status: 404 });
});

test("python reads the version of a file that was sent last, even if it had that one before", async () => {
  const { run } = await withPython();
  let previous_response_id: string | undefined;
  for (const text of ["one", "two", "one"]) {
    const input = [{ role: "user", content: [{ type: "input_file", filename: "a", file_data: base64(text) }] }];
    const { id, printed } = await run("print(open('a').read())", { input, previous_response_id });
    expect(printed).toBe(text);
    previous_response_id = id;
  }
});

test("a picture that python saves is also an output, and the item can be sent back", async () => {
  const { run } = await withPython();
  const { output } = await run("open('a.png', 'wb').write(b'PNG')");
  expect(output[0].outputs[1]).toEqual({ type: "image", url: `data:image/png;base64,${base64("PNG")}` });
  expect((await run("1", { input: [...output, { role: "user", content: "More" }] })).printed).toBe("1");
});

test("Chat Completions and Messages bring files too, and Messages keeps state by its container", async () => {
  const { will, chat, client, anthropic, message } = await withPython();
  will("open('out.csv', 'w').write(open('in.txt').read().upper())");
  const file = { filename: "in.txt", file_data: base64("otter") };
  const { choices } = await chat({
    builtin_tools: ["python"],
    messages: [{ role: "user", content: [{ type: "file", file }] }],
  });
  expect(await (await client.files.content(choices[0].message.builtin_calls[0].files[0].file_id)).text()).toBe("OTTER");

  const upload = await anthropic.beta.files.upload({ file: new File(["seal"], "in.txt") });
  expect(upload).toMatchObject({ type: "file", filename: "in.txt", size_bytes: 4, mime_type: "text/plain" });
  const tools = [CODE_EXECUTION];
  const reply = await message({
    tools,
    messages: [{ role: "user", content: [{ type: "container_upload", file_id: upload.id }] }],
  });
  expect(await (await anthropic.beta.files.download(reply.content[1].content.content[0].file_id)).text()).toBe("SEAL");
  will("print(open('out.csv').read())");
  expect((await message({ tools, container: reply.container.id })).content[1].content.stdout).toBe("SEAL");
});

test.each([
  [{ filename: "a.txt", file_data: "plain text here" }, [PYTHON], /file_data: expected base64/],
  [{ filename: "..", file_data: "" }, [PYTHON], /filename: expected a file's name/],
  [{ file_url: "http://127.0.0.1:1/a" }, [PYTHON], /file_url: not supported/],
  [{ filename: "a", file_data: base64("x".repeat(2000)) }, [PYTHON], /larger than .* api\.attachmentsMb/],
  [{ filename: "a.txt", file_data: "" }, [], /only python can read a file/],
])("a file that cannot be given is refused by name: %#", async (file, tools, cause) => {
  const { ask } = await serveScript([], { api: { attachmentsMb: 0.001 } });
  await expect(ask({ tools, input: [{ role: "user", content: [{ type: "input_file", ...file }] }] })).rejects.toThrow(
    cause,
  );
});

test("an upload past the limit is a 413, an empty one is kept, and files expire", async () => {
  let nowMs = 0;
  const { client } = await serveScript([], { now: () => new Date(nowMs), api: { attachmentsMb: 1 } });
  const upload = async (bytes) =>
    client.files.create({ file: await toFile(Buffer.alloc(bytes), "a"), purpose: "user_data" });
  await expect(upload(2 ** 21)).rejects.toMatchObject({ status: 413 });
  const { id } = await upload(0);
  expect(await (await client.files.content(id)).text()).toBe("");
  nowMs = 30 * 86_400_000;
  expect((await client.files.list()).data).toEqual([]);
});

test("both clients page through every file, also while they delete them", async () => {
  const { client, anthropic } = await serveScript([]);
  const upload = () => client.files.create({ file: new File(["a"], "a"), purpose: "user_data" });
  const idsOf = (files) => files.map(({ id }) => id);
  const ids = idsOf(await Promise.all(Array.from({ length: 21 }, upload))).sort();
  expect(idsOf((await client.files.list({ order: "asc" })).data)).toEqual(ids);
  expect(idsOf(await collect(client.files.list({ order: "asc", limit: 7 })))).toEqual(ids);
  expect(idsOf(await collect(anthropic.beta.files.list({ limit: 8 })))).toEqual(ids.toReversed());
  expect((await client.files.list({ purpose: "batch" })).data).toEqual([]);
  for await (const { id } of client.files.list({ limit: 8 })) await client.files.delete(id);
  expect((await client.files.list({ limit: 10_000 })).data).toEqual([]);
});
