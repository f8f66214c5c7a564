import fc from "fast-check";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { MarkdownStream } from "../../src/cli/chat/markdown.ts";

const wasTerminal = process.stdout.isTTY;
beforeAll(() => {
  process.stdout.isTTY = true;
  vi.stubEnv("NO_COLOR", "").stubEnv("TERM", "xterm");
});
afterAll(() => {
  process.stdout.isTTY = wasTerminal;
});

const NAMES = { 1: "b", 2: "dim", 3: "i", 4: "u", 32: "green", 33: "yellow", 35: "magenta", 36: "cyan" };
/** Styles as <name>…</>. Neighbouring runs of one style are joined. */
const spelt = (text) =>
  text
    .replaceAll("\u001b", "")
    .replace(/\[(\d+)m/g, (_, code) => `<${NAMES[code] ?? "/"}>`)
    .replace(/<b>[^<]*(?:<\/><b>[^<]*)+/g, (run) => run.replaceAll("</><b>", ""));

function render(chunks) {
  const stream = new MarkdownStream();
  return spelt(chunks.map((chunk) => stream.push(chunk)).join("") + stream.end());
}

const AS_WRITTEN = [
  "rm *.tmp or src/**/*.ts and test/*.js in /var/*/log/*",
  "__init__.py has x²*y²*z, α*β*γ and 1~2 to 3~4",
  "\\[ x^*_i + y^*_j \\] is handlers[name](event)",
  "    # comment\n    + y",
];

const CASES = [
  ...AS_WRITTEN.map((text) => [text, text]),
  ["1. ```\n# a\n```\n# b", "<dim>1. ```</>\n# a\n<dim>```</>\n<b>b</>"],
  [
    "## Two words\nSome **bold text**, *thin* and `a * b`.",
    "<b>Two words</>\nSome <b>bold text</>, <i>thin</> and <cyan>a * b</>.",
  ],
  ["7351 * 482 = 2*3*4 + 2**10 in my_own_name, \\(x\\)", "7351 * 482 = 2*3*4 + 2**10 in my_own_name, \\(x\\)"],
  ["- one\n  * two\n> said\n-5 is less", "- one\n  * two\n<dim>│ </>said\n-5 is less"],
  ["See [the otters](https://example.com/a_b_c) [1]", "See <u>the otters</> (https://example.com/a_b_c) [1]"],
  [
    "```python\n# **no**\nif x: y = 'a'\n```\nDone",
    "<dim>```python</>\n<dim># **no**</>\n<magenta>if</> x: y = <green>'a'</>\n<dim>```</>\nDone",
  ],
  ["```\n- a\n\nunfinished", "<dim>```</>\n- a\n\nunfinished"],
  ["| a | b |\n|---|---|\n| **long** | 2 |\nEnd", "<b>a     b</>\nlong  2\nEnd"],
  ["An **open mark\n| not a table", "An **open mark\n| not a table"],
];

test.each(CASES)("%j is rendered the same however it is split", (text, expected) => {
  expect(render([...text])).toBe(expected);
  fc.assert(
    fc.property(fc.array(fc.nat(text.length), { maxLength: 6 }), (cuts) => {
      const places = [0, ...cuts.sort((a, b) => a - b)];
      expect(render(places.map((start, index) => text.slice(start, places[index + 1])))).toBe(expected);
    }),
  );
});

test("words are shown as they come, and a marked span as soon as it closes", () => {
  const stream = new MarkdownStream();
  const shown = ["Otters eat ", "**sea ", "urchins** ", "daily"].map((chunk) => spelt(stream.push(chunk)));
  expect(shown).toEqual(["Otters eat ", "", "<b>sea urchins</> ", "daily"]);
});
