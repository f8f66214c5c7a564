/** `runtime chat` in a real terminal, driven through tmux. */

import { execFileSync, spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import manifest from "../../package.json";
import { packagePath } from "../../src/package-path.ts";
import { McpTool } from "../../tools/mcp/mcp-tool.ts";
import { run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { ids, spell } from "../support/models/o200k.ts";
import { browses, folderBrowser } from "../support/research.ts";
import { answers, calls, collect, deferred, serveScript, thinks } from "../support/scripted.ts";
import { scriptedEngine } from "../support/scripted-engine.ts";
import { startHttpServer } from "../support/servers/mcp-server.mjs";
import { slowTest } from "../support/slow.ts";

function terminal(args, { noColour = "", dataDir = temporaryFolder() } = {}) {
  const socket = join(temporaryFolder(), "tmux");
  const tmux = (...words) =>
    execFileSync("tmux", ["-u", "-S", socket, "-f", "/dev/null", ...words], { encoding: "utf8" });
  const command = [
    "env",
    `NO_COLOR=${noColour}`,
    process.execPath,
    packagePath(manifest.bin.runtime),
    "chat",
    "--data-dir",
    dataDir,
    ...args,
  ];
  tmux("new-session", "-d", "-x", "120", "-y", "80", "sh", "-c", '"$@"; echo "exit $?"; cat', "sh", ...command);
  onTestFinished(() => tmux("kill-server"));
  const screen = (...flags) => tmux("capture-pane", "-p", ...flags).trimEnd();
  return {
    screen,
    press: (key) => tmux("send-keys", key),
    type: (line) => tmux("send-keys", "-l", `${line}\r`),
    paste: (text) => tmux("set-buffer", text, ";", "paste-buffer", "-p"),
    shows: (pattern) => expect.poll(screen, { timeout: 90_000 }).toMatch(pattern),
  };
}

describe.skipIf(spawnSync("tmux", ["-V"]).status !== 0)("in a terminal (needs tmux)", () => {
  slowTest("one question shows dimmed reasoning, the call, its result, the answer and two rounds", async () => {
    const chat = terminal(["--model", "demo", "What is 7351 * 482?"]);
    await chat.shows(/exit 0/);
    expect(chat.screen()).toMatch(
      /python {2}7351 \* 482\nresult {2}3543182\n7351 \* 482 = 3543182\n\nround +input +cached +output +reasoning +tool output +tokens\/s +cost\n1 .*\n2 .*\nbilled /,
    );
    expect(
      chat
        .screen("-e")
        .split("\u001b")
        .find((run) => run.includes("Arithmetic")),
    ).toMatch(/^\[2m/);
  });

  slowTest("a conversation has several lines, commands, history across starts, and no colour on request", async () => {
    const { server, engine } = await serveScript([thinks("Hm") + answers("Yes\u001b[31m")]);
    const dataDir = temporaryFolder();
    const chat = terminal(["--url", server.url], { noColour: "1", dataDir });
    const prompts = () => engine.generations.map(({ prompt }) => spell(prompt));
    await chat.shows(/>$/);
    chat.type("one\\");
    chat.type("two");
    await chat.shows(/Yes␛\[31m.*>$/s);
    chat.type("/effort high");
    chat.paste("three\nfour");
    chat.press("Enter");
    await chat.shows(/four.*tokens\/s.*>$/s);
    chat.type("/clear");
    for (const line of ['"""five', 'six"""']) chat.type(line);
    await chat.shows(/six.*tokens\/s.*>$/s);
    chat.type("/usage");
    await chat.shows(/\nbilled +3 /);
    expect(prompts()[1]).toMatch(/Reasoning: high.*one\ntwo‹end›.*Yes.*three\nfour‹end›/s);
    expect(prompts()[2]).toMatch(/message\.‹end›‹start›user‹message›five\nsix‹end›‹start›assistant$/);
    expect(chat.screen("-e")).not.toContain("\u001b");
    chat.press("C-d");
    await chat.shows(/exit 0/);

    const again = terminal(["--url", server.url], { dataDir });
    await again.shows(/>$/);
    again.press("Up");
    await again.shows(/> \/usage$/);
  });

  slowTest("browsing is shown with its sources, and a call that may change something waits for a yes", async () => {
    const mcp = await startHttpServer();
    onTestFinished(() => mcp.stop());
    const note = calls("book.note", '{"text":"kelp"}');
    const script = [browses("open", { id: "folder://documents/notes/kelp.txt" }), note, answers("Fast【0†L2】"), note];
    const tools = { browser: folderBrowser(), book: new McpTool("book", { url: mcp.url }, { timeoutSeconds: 30 }) };
    const { server, lastPrompt } = await serveScript(() => script.shift() ?? answers("Fine."), { tools });
    const chat = terminal(["--url", server.url]);
    await chat.shows(/with python, browser, book.*>$/s);
    chat.type("Kelp?");
    await chat.shows(/open {4}folder:.*call {4}book\.note \{"text":"kelp"\}.*Allow this call\? \(y\/n\)$/s);
    expect(mcp.log).toEqual([]);
    chat.type("y");
    await chat.shows(/result {2}Noted: kelp.*Sources\n1\. kelp\.txt folder:\/\/documents\/notes\/kelp\.txt\n.*>$/s);
    chat.type("Again");
    await chat.shows(/Again.*\(y\/n\)$/s);
    chat.type("Once is enough");
    await chat.shows(/Fine\..*>$/s);
    expect([mcp.log, lastPrompt()]).toEqual([["kelp"], expect.stringContaining("approve this call. Once is enough")]);
  });

  slowTest("a yes that was typed before a call was shown does not approve it", async () => {
    const mcp = await startHttpServer();
    onTestFinished(() => mcp.stop());
    const gate = deferred();
    const script = [{ output: calls("book.note", '{"text":"kelp"}'), gate: gate.promise }];
    const tools = { book: new McpTool("book", { url: mcp.url }, { timeoutSeconds: 30 }) };
    const { server, engine } = await serveScript(() => script.shift() ?? answers("Fine."), { tools });
    const chat = terminal(["--url", server.url]);
    await chat.shows(/>$/);
    chat.type("Kelp?");
    await engine.stalled;
    chat.type("y");
    chat.press("y");
    await chat.shows(/y\n.*y$/s);
    gate.resolve();
    await chat.shows(/not taken as its answer.\nAllow this call\? \(y\/n\)$/s);
    chat.press("Enter");
    chat.type("n");
    await chat.shows(/Fine\..*>$/s);
    expect(mcp.log).toEqual([]);
  });

  slowTest("/undo, /model and /compact change what the model reads, and an unknown command is not sent", async () => {
    const other = scriptedEngine([answers("Short.")], { idsOf: ids });
    const otherModels = [{ name: "large", engine: other }];
    const { server, engine } = await serveScript([answers("Some **bold** words")], { otherModels });
    const chat = terminal(["--url", server.url]);
    await chat.shows(/>$/);
    for (const line of ["Otters", "Seals", "/undo", "/set some thing", "/model large", "Gulls", "/compact", "Kelp"])
      chat.type(line);
    await expect.poll(() => other.generations.length, { timeout: 90_000 }).toBe(3);
    await chat.shows(
      /Forgot "Seals".*There is no \/set.*summarised.*Short\..*context: \d+ of 4,096 tokens \(\d%\)\n\n>$/s,
    );
    const [gulls, , kelp] = other.generations.map(({ prompt }) => spell(prompt));
    expect([engine.generations.length, gulls.match(/Otters|Seals|thing|Gulls/g)]).toEqual([2, ["Otters", "Gulls"]]);
    expect(kelp).toMatch(/^(?!.*bold).*summary.*Kelp/s);
    expect(chat.screen("-e", "-S", "-50")).toContain("Some \u001b[1mbold");
  });

  slowTest(
    "a long prompt shows its progress until the answer begins, and only a client that asks gets it",
    async () => {
      const gate = deferred();
      const { server, engine, ask } = await serveScript([answers("Read.")]);
      const { generate } = engine;
      engine.generate = async function* (generation, signal) {
        for await (const event of generate(generation, signal)) {
          yield event;
          if (event.type !== "admitted") continue;
          yield { type: "promptProgress", doneTokens: 512, totalTokens: 2048 };
          await gate.promise;
        }
      };
      const chat = terminal(["--url", server.url, "Hi"]);
      await chat.shows(/\nReading the prompt: 512 of 2,048 tokens \(25%\)$/);
      gate.resolve();
      await chat.shows(/\nRead\.\n.*exit 0/s);
      expect(chat.screen()).not.toContain("Reading");

      const progress = async (body) =>
        (await collect(await ask({ stream: true, ...body }))).filter(({ type }) => type === "runtime.prompt_progress");
      expect(await progress({ return_progress: true })).toMatchObject([{ done_tokens: 512, total_tokens: 2048 }]);
      expect(await progress({})).toEqual([]);
    },
  );

  slowTest("/model loads another model here, and keeps the present one if it cannot; /system reaches it", async () => {
    const dataDir = temporaryFolder();
    const [copy, empty] = [join(temporaryFolder(), "copy"), temporaryFolder()];
    cpSync(packagePath("models/demo"), copy, { recursive: true });
    const chat = terminal(["--model", "demo", "--tools", "none"], { dataDir });
    await chat.shows(/>$/);
    for (const line of [
      "/system",
      "/system Be brief.",
      `/model ${empty}`,
      "Hello",
      `/model ${copy}`,
      "Hi again",
      "/exit",
    ])
      chat.type(line);
    await chat.shows(/exit 0/);
    expect(chat.screen("-S", "-200")).toMatch(/There is no system prompt.*The system prompt is: Be brief/s);
    const runs = async (...args) => (await run(["runs", ...args, "--data-dir", dataDir])).stdout;
    expect(JSON.parse(await runs("list", "--json")).data).toMatchObject([
      { title: "Hi again", model: "copy" },
      { title: "Hello", model: "demo" },
    ]);
    expect(await runs("show", "last", "--prompt")).toMatch(/Be brief.*Hello.*Hi again/s);
  });

  slowTest("Ctrl-C cancels an answer, and a second one leaves", async () => {
    const { server, settled } = await serveScript([{ output: "<|channel|>final<|message|>So far", after: "stall" }]);
    const chat = terminal(["--url", server.url]);
    await chat.shows(/>$/);
    chat.type("Hi");
    await chat.shows(/So far/);
    chat.press("C-c");
    await chat.shows(/Cancelled.*>$/s);
    expect(await settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 5 } });
    chat.press("C-c");
    await chat.shows(/exit 0/);
  });
});
