import { expect, test } from "vitest";
import { convert } from "../../../tools/browser/reader/convert.ts";
import { BrowserSession } from "../../../tools/browser/session.ts";
import { countWords, driving } from "./support.ts";

const OTTERS = "https://a.example/otters";
const RIVERS = "https://b.example/";
const LONG = "https://a.example/long.txt";
const numbers = (count) => Array.from({ length: count }, (_, at) => `line ${at + 2} of many`).join("\n");
const PAGES = {
  [OTTERS]: `<title>Otters</title><h1>Otters</h1><p>Sea otters hold hands while they sleep so that they do not drift
    apart in the current. See <a href="/diet">diet</a> and <a href="${RIVERS}">rivers</a>.</p>
    <p><img alt="An otter"></p><p>H<sub>2</sub>O</p>`,
  [RIVERS]: "<title>Rivers</title><p>They don’t stop.",
  [LONG]: numbers(3000),
};
const HITS = {
  otters: [
    { url: OTTERS, title: "Otters", snippet: "All about otters." },
    { url: RIVERS, title: "Rivers", snippet: "Where they live." },
  ],
  rivers: [
    { url: RIVERS, title: "Rivers † 【7】", snippet: "Long\nand winding. ".repeat(8) },
    { url: OTTERS, title: "", snippet: "" },
  ],
};

function browser(earlierVisits, pages = PAGES) {
  const asked = [];
  const library = {
    async search(query) {
      asked.push(query);
      if (!HITS[query]) throw new Error("It broke.");
      return { hits: HITS[query] };
    },
    async load(url) {
      asked.push(url);
      if (!pages[url]) throw new Error("HTTP 404 Not Found.");
      return convert({
        url,
        contentType: url.endsWith(".txt") ? "text/plain" : "text/html",
        bytes: Buffer.from(pages[url]),
      });
    },
  };
  return { ...driving(new BrowserSession(library, countWords, { earlierVisits })), asked };
}

/** What the browser of openai/gpt-oss shows for the same pages and calls. */
const TRANSCRIPT = `>>> search {"query":"otters"}
[0] otters
**viewing lines [0 - 5] of 5**

L0:\x20
L1: URL:\x20
L2: # Search Results
L3:\x20
L4:   * 【0†Otters†a.example】 All about otters.
L5:   * 【1†Rivers†b.example】 Where they live.
>>> find {"pattern":"Otters"}
[1] Find results for text: \`otters\` in \`otters\` (/find?pattern=otters)
**viewing lines [0 - 2] of 2**

L0: # 【0†match at L4】
L1:   * Otters All about otters.
L2:   * Rivers Where they live.
>>> open {"cursor":0,"id":0}
[2] Otters (https://a.example/otters)
**viewing lines [0 - 9] of 9**

L0:\x20
L1: URL: https://a.example/otters
L2: # Otters\x20
L3:\x20
L4: Sea otters hold hands while they sleep so that they do not drift apart in the\x20
L5: current. See 【0†diet】 and 【1†rivers†b.example】.
L6:\x20
L7: [Image 0: An otter]
L8:\x20
L9: H_{2}O
>>> find {"pattern":"Drift"}
[3] Find results for text: \`drift\` in \`Otters\` (https://a.example/otters/find?pattern=drift)
**viewing lines [0 - 4] of 4**

L0: # 【0†match at L4】
L1: Sea otters hold hands while they sleep so that they do not drift apart in the\x20
L2: current. See diet and rivers.
L3:\x20
L4: [Image 0: An otter]
>>> open {"id":0}
[4] Otters (https://a.example/otters)
**viewing lines [4 - 9] of 9**

L4: Sea otters hold hands while they sleep so that they do not drift apart in the\x20
L5: current. See 【0†diet】 and 【1†rivers†b.example】.
L6:\x20
L7: [Image 0: An otter]
L8:\x20
L9: H_{2}O
>>> open {"id":9}
Invalid link id \`9\`.
>>> open nope
{"error": "Invalid function arguments"}
`;

async function played() {
  const driver = browser();
  const results = [];
  let transcript = "";
  for (const [line, name, input] of TRANSCRIPT.matchAll(/^>>> (\w+) (.*)$/gm)) {
    results.push(await driver.call(name, input));
    transcript += `${line}\n${results.at(-1).output}\n`;
  }
  return { ...driver, results, transcript };
}

test("the model reads what the reference browser would show, byte for byte", async () => {
  const { transcript, asked } = await played();
  expect(transcript).toBe(TRANSCRIPT);
  expect(asked).toEqual(["otters", OTTERS]);
});

test("each call says what it visited, and its sources", async () => {
  const { results } = await played();
  expect(results.map(({ visit, failed }) => [visit, failed])).toEqual([
    [{ type: "search", query: "otters" }, false],
    [{ type: "find_in_page", url: "", pattern: "Otters" }, false],
    [{ type: "open_page", url: OTTERS }, false],
    [{ type: "find_in_page", url: OTTERS, pattern: "Drift" }, false],
    [{ type: "open_page", url: OTTERS }, false],
    [{ type: "open_page", url: "" }, true],
    [{ type: "open_page", url: "" }, true],
  ]);
  expect(results[0].sources).toEqual(HITS.otters.map(({ url, title, snippet }) => ({ url, title, excerpt: snippet })));
  for (const at of [2, 3]) expect(results[at].sources).toEqual([{ url: OTTERS, title: "Otters", excerpt: "" }]);
});

test("a citation resolves to the page or result that its lines are about", async () => {
  const { session, search } = await played();
  const sentence = "Sea otters hold hands while they sleep so that they do not drift apart in the current.";
  const cited = { url: OTTERS, title: "Otters", excerpt: `${sentence} See diet and rivers.` };
  const rivers = { url: RIVERS, title: "Rivers", excerpt: "Where they live." };
  expect(session.sourceOf(2, 4, 5)).toEqual(cited);
  expect(session.sourceOf(4, 5, 4)).toEqual(cited);
  expect(session.sourceOf(3, 0, 2)).toEqual(cited);
  expect(session.sourceOf(3, 0, 0).excerpt).toBe(`${cited.excerpt}\n\n[Image 0: An otter]`);
  expect(session.sourceOf(2, 90, 99)).toEqual({ ...cited, excerpt: "" });
  expect(session.sourceOf(0, 5, 5)).toEqual(rivers);
  expect(session.sourceOf(1, 2, 2)).toEqual(rivers);
  expect(session.sourceOf(1, 0, 0).url).toBe(OTTERS);
  for (const cursor of [0, 5, -1]) expect(session.sourceOf(cursor, 2, 2)).toBeUndefined();

  expect((await search("rivers")).output).toContain("L4:   * 【0†Rivers ‡ 〖7〗†b.example】 Long and winding.");
  expect([4, 6, 7].map((line) => session.sourceOf(5, line, line).url)).toEqual([RIVERS, RIVERS, OTTERS]);
  expect(session.sourceOf(5, 5, 7).url).toBe(RIVERS);
});

test("errors have the reference's words, and take no cursor", async () => {
  const { call, open, find, search } = browser();
  const fails = async (result, output) => expect(await result).toMatchObject({ output, failed: true });
  await fails(call("open", ""), "No pages to access!");
  await fails(call("click", "{}"), '{"error": "Unknown function: click"}');
  for (const input of ["[]", "null", "{}", '{"query":" "}', '{"query":["a"]}'])
    await fails(call("search", input), '{"error": "Invalid function arguments"}');
  expect(await search("x")).toEqual({
    output: "Error during search for `x`: It broke.",
    failed: true,
    visit: { type: "search", query: "x" },
  });
  await open(OTTERS);
  await fails(open(-1, { cursor: 7 }), "Cursor `7` is out of range. Available cursor indices: [0 - 0].");
  await fails(open(-1, { loc: 10 }), "Invalid location parameter: `10`. Cannot exceed page maximum of 9.");
  expect(await open(0)).toEqual({
    output: "Error fetching URL `https://a.example/diet`: HTTP 404 Not Found.",
    failed: true,
    visit: { type: "open_page", url: "https://a.example/diet" },
  });
  expect((await find("Seal")).output).toMatch(/^\[1\] .*\n\nL0: No `find` results for pattern: `seal`$/s);
  await fails(find("otter"), "Cannot run `find` on search results page or find results page");
});

test("a second search leaves the first one's links alone, and only a typed URL is fetched afresh", async () => {
  const { search, open, call, asked } = browser();
  await search("otters");
  await search("rivers");
  expect((await open(0, { cursor: 0 })).visit.url).toBe(OTTERS);
  expect((await open("1", { cursor: "1", loc: null })).visit.url).toBe(OTTERS);
  expect((await call("open", { url: OTTERS })).output).toMatch(/^\[4\] Otters/);
  expect((await open(-1, { cursor: 1 })).visit).toEqual({ type: "search", query: "rivers" });
  expect(asked).toEqual(["otters", "rivers", OTTERS, OTTERS]);
});

test("a view is 1,024 tokens rounded up to a line, or as many lines as were asked for", async () => {
  const { open } = browser();
  // Lines 0 and 1 have 4 words, and each other has 5: 204 of those make 1,024, and the next one overflows.
  expect((await open(LONG)).output).toContain("**viewing lines [0 - 206] of 3001**");
  expect((await open(-1, { loc: 500 })).output).toContain("[500 - 704]");
  expect((await open(-1, { loc: 2990 })).output).toContain("[2990 - 3001]");
  expect((await open(-1, { loc: 7, num_lines: 2 })).output).toMatch(/\n\nL7: line 7 of many\nL8: line 8 of many$/);
  expect((await open(-1, { num_lines: 1e9 })).output).toContain("[0 - 1999]");
});

test("find shows 50 matches at most, opens a little above one, and sees through wraps and curly quotes", async () => {
  const { open, find } = browser();
  await open(LONG);
  expect((await find("OF MANY")).output).toContain("] of 298**");
  expect((await open(49)).output).toContain("[194 - ");
  await open(OTTERS);
  expect((await find("in the current. See diet")).output).toContain("L0: # 【0†match at L4】");
  expect((await find("b.example", 3)).output).toContain("No `find` results");
  await open(RIVERS);
  expect((await find("don't")).output).toContain("match at L2");
});

test("earlier visits hold the first cursors, can be cited as they are, and are loaded only when used", async () => {
  const { results } = await played();
  const { session, open, find, asked } = browser(results.slice(0, 4).map(({ visit }) => visit));
  for (const cursor of [2, 3])
    expect(session.sourceOf(cursor, 4, 5)).toEqual({ url: OTTERS, title: "a.example", excerpt: "" });
  for (const cursor of [0, 1]) expect(session.sourceOf(cursor, 4, 4)).toBeUndefined();
  expect(asked).toEqual([]);
  expect((await open(0)).output).toBe(results[4].output);
  expect((await find("drift", 2)).output).toBe(results[3].output.replace("[3]", "[5]"));
  expect(asked).toEqual([OTTERS]);
  expect((await open(-1, { cursor: 1 })).output).toBe(results[1].output.replace("[1]", "[6]"));
  expect(asked).toEqual([OTTERS, "otters"]);
});

test("a session keeps a bounded amount of text, and loads again what it dropped", async () => {
  const urls = ["a", "b", "c"].map((name) => `https://a.example/${name}.txt`);
  const { session, open, asked } = browser([], Object.fromEntries(urls.map((url) => [url, numbers(70_000)])));
  for (const url of urls) await open(url);
  expect([0, 1, 2].map((cursor) => session.sourceOf(cursor, 2, 2).excerpt)).toEqual([
    "",
    "line 2 of many",
    "line 2 of many",
  ]);
  expect((await open(-1, { cursor: 0, loc: 9 })).output).toContain("L9: line 9 of many");
  expect(asked).toEqual([...urls, urls[0]]);
});
