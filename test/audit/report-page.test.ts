import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { slowTest } from "../support/slow.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { round, UNPRICED, workedRun } from "../support/store/rounds.ts";

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);

describe.runIf(executablePath || process.env.TEST_CHROMIUM)("the report in a browser (needs chromium on PATH)", () => {
  let browser: Browser;
  beforeAll(async () => {
    expect(executablePath, "TEST_CHROMIUM is set, and there is no chromium on PATH").toBeDefined();
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser?.close());

  /** `events` has each request but the page's own, and all that the console says, as of a breach of the policy. */
  async function open(rounds, ...flags) {
    const { runtime, json, dataDir } = await ledgerOf(rounds);
    const path = join(dataDir, "report.html");
    expect(await runtime("audit", "report", "-o", path, ...flags)).toMatchObject({ code: 0 });
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    const url = pathToFileURL(path).href;
    const events = [];
    page.on("request", (request) => request.url() !== url && events.push(request.url()));
    page.on("console", (message) => events.push(message.text()));
    await page.goto(url);
    const texts = async (selector) =>
      (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
    return { page, events, texts, json };
  }

  const sizes = (page, selector, side) =>
    page.locator(selector).evaluateAll((all, side) => all.map((each) => each.getBoundingClientRect()[side]), side);

  test("it shows the worked run's figures, its scope and the chain's head, and asks for nothing", async () => {
    const flags = ["--key", "ana", "--since", "2030-05", "--until", "2030-05", "--timezone", "Asia/Tokyo"];
    const { texts, events, json } = await open(workedRun({ key: "ana" }), ...flags);
    expect(await texts("header dd")).toEqual([
      "From 1 May 2030, 00:00:00 until 1 Jun 2030, 00:00:00",
      "6 May 2030, 16:08:09",
      "Asia/Tokyo",
      "key ana",
    ]);
    expect(await texts(".tiles div")).toEqual([
      "Cost $0.0000231 1 run, 2 rounds",
      "Re-read context $0.00000788 34.1% of cost",
      "Reasoning $0.00000450 19.5% of cost",
      "Cache saving $0.00000240 on 32.0% of input",
    ]);
    expect(await texts("#cache tbody tr")).toEqual([
      "Saved: billed as cached $0.00000240 64 32.0%",
      "Not saved: cached, but billed as input $0.00000390 104 52.0%",
    ]);
    expect(await texts("#runs tbody tr")).toEqual([
      "Round 1 calls python $0.0000111 80 0 15 10 64",
      "Round 2 $0.0000120 15 105 0 10 0",
    ]);
    expect(await texts("#source dd")).toEqual(expect.arrayContaining(["2", (await json("audit", "verify")).head.hash]));
    expect(events).toEqual([]);
  });

  slowTest("columns and bars are drawn to scale", async () => {
    const { page, texts } = await open(workedRun());
    const parts = [4.725, 7.875, 4.5, 6]; // Microdollars.
    const near = (whole, of) => parts.map((part) => expect.closeTo((whole * part) / of, 0));
    expect((await texts(".ticks span")).at(-1)).toBe("$0.000025");
    const [height] = await sizes(page, ".chart svg", "height");
    expect(await sizes(page, ".chart rect", "height")).toEqual(near(height, 25));
    const [width] = await sizes(page, "#keys .bar", "width");
    expect(await sizes(page, "#keys .bar rect", "width")).toEqual(near(width, 23.1));
  });

  test("names stay text, and the policy stops a script that is put into the page", async () => {
    const name = `</title></svg>"'><img src=x onerror=alert(1)><script>document.title=1</script>&amp;`;
    const named = { run_id: name, key: name, model: `${name}\u202e\u001b`, tool: name, price_source: name };
    const { page, texts, events } = await open(workedRun(named), "--key", name);
    expect(new Set(await texts("bdi:visible"))).toEqual(new Set([name, `${name}\ufffd\ufffd`]));
    expect(await page.locator("img, script").count()).toBe(0);
    expect(events).toEqual([]);

    const refusal = page.evaluate(
      () =>
        new Promise((resolve) => {
          document.addEventListener("securitypolicyviolation", (event) => resolve(event.originalPolicy));
          window.ran = resolve;
          document.body.append(Object.assign(document.createElement("script"), { text: "ran('it ran')" }));
        }),
    );
    expect(await refusal).toMatch(/^default-src 'none';/);
  });

  slowTest("with no prices it is a page in tokens, with no amount of money on it", async () => {
    const { texts } = await open(workedRun(UNPRICED));
    expect(await texts("#keys tbody tr")).toEqual(["no key 235 unpriced 1 44.7% 6.4%"]);
    expect(await texts(".ticks span")).toEqual(["0", "50", "100", "150", "200", "250"]);
    expect((await texts("main"))[0]).not.toContain("$");
  });

  slowTest("with some prices, each sum that leaves rounds out says so", async () => {
    const { texts, page } = await open([...workedRun(), ...workedRun({ run_id: "own", model: "own", ...UNPRICED })]);
    expect(await texts("[data-label=Cost]:visible")).toContain("$0.0000231 + unpriced");
    expect(await texts("#models [data-label=Cost]")).toEqual(["$0.0000231", "unpriced"]);
    expect(await texts(".notice")).toEqual([expect.stringContaining("2 of 4 rounds and 1 tool call")]);
    expect(await page.locator(".chart .mark").count()).toBe(1);
  });

  slowTest("an empty ledger says so, and draws nothing", async () => {
    const { texts } = await open([]);
    expect(await texts(".notice")).toEqual(["The ledger has no rounds yet."]);
    expect(await texts("h2")).toEqual(["Source"]);
  });

  slowTest("years of rounds and hundreds of keys fit every width, in light and dark, and print in full", async () => {
    const rounds = Array.from({ length: 300 }, (_, index) =>
      round({
        ...{ run_id: `resp_${"f".repeat(48)}${index}`, key: `${"k".repeat(60)}${index}`, model: "m".repeat(90) },
        ...{ input_tokens: 1e9 + index, ended_at: new Date(Date.UTC(2030, 0, 1 + 5 * index)).toISOString() },
      }),
    );
    const { page, texts } = await open(rounds);
    const keys = await texts("#keys tbody tr:visible");
    expect(keys).toHaveLength(11);
    // 290 × 10^9 + (0 + … + 289) tokens, at 75,000.
    expect(keys.at(-1)).toBe("290 other keys $21,750.00 290,000,041,905 290 0.0% 0.0%");
    for (const width of [320, 390, 880, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    }

    const paper = async (media) => {
      await page.emulateMedia(media);
      return page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    };
    expect(await paper({ colorScheme: "light" })).toBe("rgb(255, 255, 255)");
    expect(await paper({ colorScheme: "dark" })).toBe("rgb(19, 22, 26)");
    expect(await paper({ colorScheme: "dark", media: "print" })).toBe("rgb(255, 255, 255)");
    const shown = (rows) => rows.filter((row) => row.checkVisibility()).length;
    expect(await page.locator("#keys tbody tr").evaluateAll(shown)).toBe(301);
  });
});
