/** The time to open a 2 MB page from a loopback server, and the longest that the event loop is held meanwhile. */
import { once } from "node:events";
import { createServer } from "node:http";
import { startTokenizer } from "../src/model/tokenizer/tokenizer.ts";
import { SETTINGS } from "../test/tools/browser/settings.ts";
import { BrowserTool } from "../tools/browser/browser-tool.ts";

const PAGE_BYTES = 2 * 2 ** 20;
const REPEATS = 5;
const TARGET_MS = 1000;

const sentence = "Sea otters hold hands while they sleep, so that they don’t drift apart in the well-known current. ";
const section = (at) =>
  `<section id="s${at}"><h2>Part ${at}</h2><p class="text">${sentence.repeat(3)}<a href="/part/${at}">More &amp; more</a></p>
  <ul><li><a href="https://b.example/${at}"><b>Rivers</b></a></li><li>H<sub>2</sub>O <img src="${at}.png" alt="An otter"></li></ul>
  <table><tr><td>${at}</td><td>kelp</td></tr></table></section>\n`;

function filled(part) {
  const parts = [];
  for (let bytes = 0; bytes < PAGE_BYTES; bytes += Buffer.byteLength(parts.at(-1))) parts.push(part(parts.length));
  return Buffer.from(parts.join(""));
}

const PAGES = {
  article: ["text/html", filled(section)],
  links: ["text/html", filled((at) => `<li><a href="/${at}">Page ${at}</a></li>`)],
  text: ["text/plain", filled(() => sentence)],
};

const server = createServer((request, response) => {
  const [type, bytes] = PAGES[request.url.slice(1)];
  response.writeHead(200, { "content-type": type }).end(bytes);
}).listen(0, "127.0.0.1");
await once(server, "listening");
const tokenizer = await startTokenizer();
const countTokens = async (text) => (await tokenizer.encode([text])).length;
await countTokens(sentence);

async function timed(session, name, input) {
  const startedMs = performance.now();
  let [lastMs, gapMs] = [startedMs, 0];
  const tick = () => {
    gapMs = Math.max(gapMs, performance.now() - lastMs);
    lastMs = performance.now();
  };
  const ticking = setInterval(tick, 1);
  const { failed, output } = await session.call({ name, input: JSON.stringify(input) }, new AbortController().signal);
  clearInterval(ticking);
  tick();
  if (failed) throw new Error(output);
  return { ms: performance.now() - startedMs, gapMs };
}

const table = {};
for (const name of Object.keys(PAGES)) {
  const id = `http://127.0.0.1:${server.address().port}/${name}`;
  const runs = [];
  for (let repeat = 0; repeat < REPEATS; repeat += 1) {
    // A new tool has no reader yet, so its first page waits for one to start.
    const tool = new BrowserTool(SETTINGS, countTokens);
    const session = tool.open();
    const first = await timed(session, "open", { id });
    const next = await timed(session, "open", { id });
    runs.push({ first, next, find: await timed(session, "find", { pattern: "not on the page" }) });
    await tool.close();
  }
  const medianMs = (step) => Math.round(runs.map((run) => run[step].ms).sort((a, b) => a - b)[REPEATS >> 1]);
  table[name] = {
    "first open ms": medianMs("first"),
    "next open ms": medianMs("next"),
    "find ms": medianMs("find"),
    "worst gap ms": Math.round(Math.max(...runs.flatMap(Object.values).map(({ gapMs }) => gapMs))),
    target: runs.every(({ first }) => first.ms <= TARGET_MS) ? "met" : "missed",
  };
}
console.log(`A 2 MB page: medians of ${REPEATS}, and the event loop's worst gap in all of them.`);
console.table(table);
server.close();
await tokenizer.close();
