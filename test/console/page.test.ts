import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../support/files.ts";
import { asPlatform } from "../support/platform.ts";
import { answers, calls, deferred, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { scriptedTool } from "../support/scripted-engine.ts";
import { isSlowTier } from "../support/slow.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { PRICE } from "../support/store/rounds.ts";
import { workedExample } from "../support/worked-example.ts";
import { executablePath, launchChromium, openConsole } from "./chromium.ts";

const PNG_WIDTH_AT = 16;
const canRun = isSlowTier && (executablePath || process.env.TEST_CHROMIUM);

describe.runIf(canRun)("the console in a browser (needs TEST_SLOW, and chromium on PATH)", () => {
  let browser: Browser;
  beforeAll(async () => {
    expect(executablePath, "TEST_CHROMIUM is set, and there is no chromium on PATH").toBeDefined();
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  async function open({ server }, fragment?) {
    const { page, faults, texts } = await openConsole(browser, server.url, fragment);
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    return {
      page,
      shows: (selector) => expect.poll(() => texts(selector), { timeout: 20_000 }),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      async say(text) {
        await page.getByLabel("Message").fill(text);
        await page.keyboard.press("Enter");
      },
    };
  }

  const widths = (page, selector) =>
    page.locator(selector).evaluateAll((all) => all.map((each) => each.getBoundingClientRect().width));

  test("a run's rounds are drawn to scale with their costs, and are reached by keyboard", async () => {
    const served = await workedExample();
    await served.ask();
    const { page, shows } = await open(served, "#/runs");
    await shows(".rows tbody td").toEqual(["", "2", "235", "$0.0000231"]);
    await page.locator(".rows a").press("Enter");
    await shows(".round-rows :is(.count, .price)").toEqual(["80 → 25", "$0.0000111", "120 → 10", "$0.0000120"]);
    await shows(".parts tr").toEqual([
      ...["Cached billed as input 104 $0.00000780", "Re-read 1 $0.00000008", "New 15 $0.00000113"],
      ...["Answer 6 $0.00000180", "Framing 4 $0.00000120"],
    ]);
    await shows(".tokens .reread").toEqual(["<|call|>"]);
    await shows(".axis span").toEqual(["0", "50", "100", "150"]);
    const [whole] = await widths(page, ".round-rows .bar");
    const tokens = [64, 16, 15, 10, 104, 1, 15, 6, 4];
    expect(await widths(page, ".round-rows .fill")).toEqual(tokens.map((it) => expect.closeTo((whole * it) / 150, 0)));

    for (const key of ["Tab", "Tab", "ArrowRight", "Tab", "ArrowUp"]) await page.keyboard.press(key);
    await shows(".round h2").toEqual(["Round 1"]);
    await shows(".round .speaker").toEqual(["Reasoning", "Call python", "Result"]);
    await shows(".legend li").toEqual(expect.arrayContaining(["Cached $0.0000102", "Reasoning $0.00000450"]));
  });

  test("Try streams, adds up each round as it ends, sends a file, goes on from its answer, and stops", async () => {
    const gate = deferred();
    const script = [thinks("Add.") + runsPython("1 + 1"), { output: answers("It is **two**."), gate: gate.promise }];
    const served = await serveScript(script, { prices: () => ({ ...PRICE, tools: new Map() }) });
    const { page, shows, say, press } = await open(served);
    const file = { name: "otters.csv", mimeType: "text/csv", buffer: Buffer.from("a,b") };
    await page.locator("input[type=file]").setInputFiles(file);
    await say("One and one?");
    await shows(".message").toEqual(["Reasoning Add.", "Call python 1 + 1", "Result 2", "Answer It is two."]);
    await shows(".small-round .number").toEqual(["1"]);
    gate.resolve();
    await shows(".small-round .number").toEqual(["1", "2"]);
    await shows(".tally .figure small").toEqual(["+ unpriced"]);
    expect(served.lastPrompt()).toContain('[Attached: "/mnt/data/otters.csv", 3 bytes]');

    script.splice(0, 2, { output: "<|channel|>final<|message|>And so on", after: "stall" });
    await say("More?");
    await shows(".message.final").toEqual(["Answer It is two.", "Answer And so on"]);
    expect(served.lastPrompt()).toMatch(/One and one.*two.*More/s);
    await press("Stop");
    await shows(".turn .notice").toEqual([expect.stringMatching(/^Stopped/)]);
    await shows(".small-round .number").toEqual(["1", "1", "2"]);
    await page.locator(".small-run").first().click();
    await shows(".facts .tag").toEqual(["cancelled"]);
    await page.goBack();
    await shows(".turn:visible").toHaveLength(2);
  });

  test("python's picture is shown and can be downloaded, and a shell's command has its result", async () => {
    const bytes = readFileSync("docs/console.png");
    const answering = (result) => ({
      usesContainer: true,
      open: () => ({ call: async () => ({ output: "ok", failed: false, ...result }), close: async () => {} }),
      close: async () => {},
    });
    const tools = {
      python: answering({ files: [{ name: "plot.png", bytes }] }),
      shell: answering({ output: "3\n[Exit code 0]", command: { stdout: "3\n", stderr: "", exitCode: 0 } }),
    };
    const script = [runsPython("plot()"), calls("container.exec", '{"cmd": ["bash", "-lc", "ls"]}'), answers("Done.")];
    const { page, shows, say, press } = await open(await serveScript(script, { tools }));
    await page.getByLabel("shell").check();
    await say("Draw.");
    await shows(".message").toEqual([
      ...["Call python plot()", "Result ok"],
      ...["Call shell ls", "Result 3 [Exit code 0]", "Answer Done."],
    ]);
    await expect
      .poll(() => page.locator(".turn img").evaluate((it) => it.naturalWidth))
      .toBe(bytes.readUInt32BE(PNG_WIDTH_AT));
    const [download] = await Promise.all([page.waitForEvent("download"), press("Download plot.png")]);
    expect(readFileSync(await download.path()).equals(bytes)).toBe(true);
  });

  test("an MCP call is made only once it is approved", async () => {
    const functions = [{ name: "note", parameters: { type: "object" } }];
    const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions }) });
    const script = [calls("book.note", "{}")];
    const { page, shows, say, press } = await open(await serveScript(script, { tools: { book } }));
    await page.getByLabel("book").check();
    for (const [choice, made] of [
      ["Deny", []],
      ["Approve", ["{}"]],
    ]) {
      script[0] = calls("book.note", "{}");
      await say("Note it.");
      await shows(".approval button").toEqual(["Approve", "Deny"]);
      script[0] = answers(`After ${choice}.`);
      await press(choice);
      await shows(".message.final").toContain(`Answer After ${choice}.`);
      await shows(".composer .primary").toEqual(["Send"]);
      expect(book.calls).toEqual(made);
    }
  });

  async function askToNote(script) {
    const functions = [{ name: "note", parameters: { type: "object" } }];
    const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions }) });
    const rounds = [calls("book.note", "{}"), ...script];
    const served = await serveScript(() => rounds.shift(), { tools: { book } });
    const opened = await open(served);
    await opened.page.getByLabel("book").check();
    await opened.say("Note it.");
    await opened.shows(".approval button").toEqual(["Approve", "Deny"]);
    return { ...served, ...opened, book };
  }

  test.each(["stall", "throw"])("the model learns of an approved call whose answer ended in a %s", async (after) => {
    const script = [{ output: "<|channel|>final<|message|>So far", after }, answers("Fine.")];
    const { shows, say, press, lastPrompt, book } = await askToNote(script);
    await press("Approve");
    await shows(".message.final").toEqual(["Answer So far"]);
    if (after === "stall") await press("Stop");
    await shows(".composer .primary").toEqual(["Send"]);
    await shows(".approval button").toEqual([]);
    await say("And now?");
    await shows(".message.final").toContain("Answer Fine.");
    expect([book.calls, lastPrompt()]).toEqual([["{}"], expect.stringMatching(/^(?!.*not approve).*Noted.*And now/s)]);
  });

  test("a reload keeps the conversation and its tools, and an approval whose reply was lost cannot be denied", async () => {
    const { page, shows, press, lastPrompt, book } = await askToNote([answers("Lost."), answers("Fine.")]);
    await page.reload();
    await shows(".small-round .number").toEqual(["1"]);
    const loseReply = (route) => route.fetch().then(() => route.abort());
    await page.route("**/v1/responses", loseReply, { times: 1 });
    await press("Approve");
    await shows(".approval button").toEqual(["Go on"]);
    await page.reload();
    await shows(".approval button").toEqual(["Go on"]);
    await press("Go on");
    await shows(".message.final").toEqual(["Answer Fine."]);
    expect([book.calls, lastPrompt()]).toEqual([["{}"], expect.stringMatching(/Note it.*Noted/s)]);
    await press("New conversation");
    await page.reload();
    await shows(".log .empty h2").toEqual(["Try scripted"]);
  });

  test("text stays text in every view, and the policy stops markup that is put into the page", async () => {
    const text = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
    const markdown = `${text}\n\n[a](javascript:alert(3)) ![b](/picture.png) [c](https://example.invalid/)`;
    const served = await serveScript([thinks(text) + runsPython(text), answers(markdown)], { result: text });
    const { id } = await served.ask({ input: text, user: text, tools: [PYTHON] });
    const { page, shows, say } = await open(served);
    await say(text);
    await shows(".message.final").toEqual([`Answer ${text} [a](javascript:alert(3)) b c`]);
    await shows(".markdown a").toEqual(["c"]);
    for (const [fragment, selector] of [
      ["runs", ".rows a"],
      [`runs/${id}`, ".run-title"],
      ["usage?by=user", ".rows a"],
    ]) {
      await page.goto(`${served.server.url}/console#/${fragment}`);
      await shows(selector).toContain(text);
      expect(await page.locator("main :is(img, script)").count()).toBe(0);
    }

    const other = await openConsole(browser, served.server.url);
    await expect(other.page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>"))).rejects.toThrow(
      /Trusted/,
    );
    await other.page.close();
  });

  test("with keys it asks for one, and Usage has the sums, the budget, a statement and the verdict", async () => {
    const served = await workedExample();
    const ana = await keyFor(served.services, "ana", { budget_tokens: 1000, budget_period: "month" });
    const admin = await keyFor(served.services, "root", { admin: true });
    await served.ask({}, as(ana));
    const { page, shows, press, say } = await open(served, "#/usage");
    for (const secret of ["sk-wrong", admin]) {
      await page.getByLabel("API key").fill(secret);
      await press("Sign in");
      await shows("[role=alert]").toEqual(secret === admin ? [] : ["That API key is not known here."]);
    }
    await shows(".tiles div:visible").toEqual([
      "Cost $0.0000231 1 run, 2 rounds",
      "Tokens 235 200 in, 35 out",
      "Re-read context 34.1% of cost",
      "Cache saving $0.00000240 on 32% of input",
    ]);
    await shows(".budget").toEqual(["ana 235 of 1,000 tokens this month"]);
    await served.ask({}, as(ana));
    await shows("[aria-label='Usage by key'] tbody tr").toEqual(["ana 2 470 $0.0000462"]);

    await page.locator("input[name=key]").fill("ana");
    await page.locator("input[name=month]").fill("2030-05");
    const [download] = await Promise.all([page.waitForEvent("download"), press("Download the signed file")]);
    expect(download.suggestedFilename()).toBe("statement-ana-2030-05.jsonl");
    expect(readFileSync(await download.path(), "utf8")).toMatch(/^\{"statement":/);
    await press("Verify");
    await shows(".notice.good").toEqual([expect.stringContaining((await served.services.ledger.head()).hash)]);

    await page.getByText("See the runs").click();
    await page.locator("[aria-label=Runs] a").first().click();
    await shows(".page .notice").toEqual([expect.stringContaining("none of its text")]);
    await page.getByRole("link", { name: "Try" }).click();
    await say("Otters");
    await shows(".small-round .number").toEqual(["1", "2"]);
    await press("Sign out");
    await shows("h1").toEqual(["Sign in"]);
    expect(await page.evaluate(() => Object.keys(sessionStorage))).toEqual([]);
  });

  test("off Linux, the printed link lets the owner in, and its secret leaves the address bar", async () => {
    const served = await serveScript([]);
    asPlatform("darwin");
    const { page, shows } = await open(served, `#secret=${await served.server.ownerSecret()}`);
    await page.getByRole("link", { name: "Runs" }).click();
    await shows(".page .empty h2").toEqual(["No runs yet"]);
    await page.goBack();
    expect(page.url()).toBe(`${served.server.url}/console`);
  });

  test("it says when there is nothing, when a run is unknown, and when the server has gone", async () => {
    const served = await serveScript([]);
    const { page, shows } = await open(served, "#/runs");
    const go = (fragment) => page.goto(`${served.server.url}/console#/${fragment}`);
    await shows(".page .empty h2").toEqual(["No runs yet"]);
    await page.getByLabel("User").fill("nobody");
    await page.keyboard.press("Enter");
    await shows(".page .empty h2").toEqual(["No run matches"]);
    await go("usage");
    await shows(".page .empty h2").toEqual(["No usage in this period"]);
    await go("runs/resp_0");
    await shows("[role=alert] span").toEqual(['There is no run "resp_0".']);
    await served.server.close();
    await go("runs");
    await shows("[role=alert] span").toEqual(["The server is not answering."]);
  });

  test("each view shows a day's work, wide, on a phone and in the dark, and is saved as a picture", async () => {
    const folder = process.env.TEST_SCREENSHOTS ?? temporaryFolder();
    const script = [
      thinks("I should add the column up.") + runsPython("sum(row.amount for row in sales)"),
      { output: answers("Sales came to **$48,210**:\n\n- North: $30,110\n- South: $18,100"), cached: 128 },
    ];
    let day = 0;
    const now = () => new Date(Date.UTC(2030, 4, day));
    const served = await serveScript(script, { prices: () => PRICE, result: "48210", now });
    for (const user of ["ana", "bo", "ana"]) {
      day += 2;
      await served.ask({ input: "What did we sell in April?", user, tools: [PYTHON] });
    }
    await served.chat();
    const { page, shows, say } = await open(served);
    await say("What did we sell in May?");
    await shows(".small-round .number").toEqual(["1", "2"]);
    const run = await page.locator(".small-run").getAttribute("href");
    const views = [
      ["try", "#/try", ".turn"],
      ["runs", "#/runs", "[aria-label=Runs]"],
      ["run", run, ".tokens"],
      ["usage", "#/usage?by=user", ".chart"],
    ];
    const looks = [
      ["wide", 1280, "light"],
      ["phone", 375, "light"],
      ["dark", 1280, "dark"],
    ];
    for (const [view, fragment, selector] of views) {
      await page.goto(`${served.server.url}/console${fragment}`);
      await page.locator(selector).first().waitFor();
      for (const [look, width, colorScheme] of looks) {
        await page.setViewportSize({ width, height: 800 });
        await page.emulateMedia({ colorScheme });
        const picture = await page.screenshot({ path: join(folder, `${view}-${look}.png`), fullPage: true });
        expect([view, look, picture.readUInt32BE(PNG_WIDTH_AT)]).toEqual([view, look, width]);
      }
    }
  });

  test("every view fits a phone with long names and many rounds, and follows dark mode", async () => {
    let made = 0;
    const script = () => (++made < 30 ? runsPython(`${"x".repeat(300)}${made}`) : answers("y".repeat(300)));
    const options = { name: "m".repeat(90), limits: { rounds: 40, toolCalls: 40 }, prices: () => PRICE };
    const served = await serveScript(script, options);
    const { id } = await served.ask({
      model: options.name,
      input: "q".repeat(300),
      user: "u".repeat(200),
      tools: [PYTHON],
    });
    const { page } = await open(served);
    for (const [fragment, selector] of [
      ["try", ".empty"],
      ["runs", ".rows"],
      [`runs/${id}`, ".overview"],
      ["usage?by=user", ".chart"],
    ]) {
      await page.goto(`${served.server.url}/console#/${fragment}`);
      await page.locator(selector).waitFor();
      for (const width of [320, 760, 1280]) {
        await page.setViewportSize({ width, height: 700 });
        expect([fragment, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([fragment, width]);
      }
    }
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    expect(await background()).toBe("rgb(246, 247, 249)");
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await background()).toBe("rgb(15, 18, 22)");
  });
});
