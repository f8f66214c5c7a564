import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parseCommand } from "../../src/cli/chat/slash-commands.ts";
import { oneLine, run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, calls, deferred, serveScript } from "../support/scripted.ts";

async function chatting(script = [answers("Noted.")], options = {}) {
  const served = await serveScript(script, options);
  const dataDir = temporaryFolder();
  const chat = (...args) => run(["chat", "--url", served.server.url, "--data-dir", dataDir, ...args]);
  return { ...served, chat, dataFlags: ["--data-dir", dataDir], chats: join(dataDir, "chats") };
}

test("--continue and --resume go on with a conversation, its system prompt and its sampling", async () => {
  const { chat, lastPrompt, engine, chats } = await chatting();
  await chat("--system", "Be brief.", "--temperature", "0.3", "--top-k", "5", "--max-tokens", "50", "Otters");
  const [file] = readdirSync(chats);
  await chat("Seals");
  await chat("--continue", "Gulls");
  expect(lastPrompt()).toMatch(/^(?!.*(?:Otters|brief)).*Seals.*Noted.*Gulls/s);
  await chat("--resume", file.slice(0, 8), "--top-k", "7", "Kelp");
  expect(lastPrompt()).toMatch(/^(?!.*Seals).*Be brief.*Otters.*Noted.*Kelp/s);
  expect(engine.generations.at(-1)).toMatchObject({ maxTokens: 50, sampling: { temperature: 0.3, topK: 7 } });
  expect((await chat("--resume")).stdout).toMatch(/^id .*\n.* scripted +Otters +2\n.* scripted +Seals +2\n$/);
  if (process.platform !== "win32") expect(statSync(join(chats, file)).mode & 0o77).toBe(0);
});

test("--no-save keeps nothing, and a conversation that is missing or damaged is named", async () => {
  const { chat, chats } = await chatting();
  await chat("--no-save", "Otters");
  expect(existsSync(chats)).toBe(false);
  expect(await chat("--continue", "Hi")).toEqual(oneLine(/no saved conversation/));
  await chat("Otters");
  writeFileSync(join(chats, "abc.json"), "{");
  expect(await chat("--resume", "abc", "Hi")).toEqual(oneLine(/abc.json is no saved conversation/));
});

test.each([
  [["chat", "--model", "demo", "--model", "small", "Hi"], /--model takes one value/],
  [["chat", "-s", "a", "--system", "b", "Hi"], /--system takes one value/],
  [["audit", "verify", "--data-dir", "a", "--data-dir", "b"], /--data-dir takes one value/],
  [["chat", "--temperature", "0,7", "Hi"], /Write a number/],
])("%j is refused", async (args, message) => {
  expect(await run(args)).toEqual(oneLine(message));
});

test("whatever looks like a command is one, with any text after it, and a path is not", () => {
  const entries = [
    "/Undo",
    "/set temperature 2",
    "/top-p",
    "/system a\nb",
    "/",
    "/etc/hosts is what?",
    "//undo",
    "a /b",
  ];
  expect(entries.map((entry) => parseCommand(entry)?.name)).toEqual([
    "undo",
    "set",
    "top-p",
    "system",
    "",
    undefined,
    undefined,
    undefined,
  ]);
});

test("a conversation keeps its tools and its open approval, and an approved call outlives a failed answer", async () => {
  const call = vi.fn(async () => ({ output: "Written", failed: false }));
  const list = async () => ({ functions: [{ name: "note", parameters: { type: "object" } }] });
  const book = { list, open: () => ({ call, close: async () => {} }), close: async () => {} };
  const script = [calls("book.note", "{}"), { after: "throw" }];
  const { chat, lastPrompt, dataFlags } = await chatting(() => script.shift() ?? answers("Noted."), {
    tools: { book },
  });
  expect((await chat("--tools", "browser", "Otters")).stderr).toMatch(/Pass --approve/);
  expect((await chat("-c", "y")).code).toBe(1);
  await chat("-c", "Go on");
  expect([call.mock.calls.length, lastPrompt()]).toEqual([
    1,
    expect.stringMatching(/^(?!.*(?:python|not approve)).*Written.*Go on/s),
  ]);
  expect(await run(["chat", ...dataFlags, "-c", "Hi"])).toEqual(oneLine(/held with the server at/));
});

test("a compacted conversation goes on from its full history where its summary cannot be read", async () => {
  const { chat, chats, lastPrompt } = await chatting();
  await chat("Otters");
  const path = join(chats, readdirSync(chats)[0]);
  const saved = JSON.parse(readFileSync(path, "utf8"));
  const trigger = { type: "compaction_trigger" };
  const elsewhere = await serveScript([answers("A summary.")]);
  const { output } = await elsewhere.ask({ input: [...saved.exchanges[0].items, trigger] });
  saved.exchanges.push({ said: "/compact", items: [trigger, ...output] });
  writeFileSync(path, JSON.stringify(saved));
  expect(await chat("-c", "Seals")).toMatchObject({ code: 0, stdout: "Noted.\n" });
  expect(lastPrompt().match(/Otters|Noted|summary|Seals/g)).toEqual(["Otters", "Noted", "Seals"]);
});

test("two processes that go on with one conversation lose nothing", async () => {
  const gate = deferred();
  const script = [answers("ok"), { output: answers("ok"), gate: gate.promise }];
  const { chat, engine, chats } = await chatting(() => script.shift());
  await chat("First");
  const path = join(chats, readdirSync(chats)[0]);
  const going = chat("-c", "Mine");
  await engine.stalled;
  writeFileSync(path, readFileSync(path, "utf8").replaceAll("First", "Theirs"));
  gate.resolve();
  expect((await going).stderr).toMatch(/Another process/);
  const said = readdirSync(chats).map((name) => JSON.parse(readFileSync(join(chats, name))).exchanges.at(-1).said);
  expect(said.sort()).toEqual(["Mine", "Theirs"]);
});
