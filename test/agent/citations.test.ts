import fc from "fast-check";
import { expect, test } from "vitest";
import { CitationScanner } from "../../src/agent/citations.ts";
import { renderCitation } from "../../src/api/run/citation-text.ts";

const sourceOf = (cursor, first, last) => (cursor < 5 ? { url: `${cursor}:${first}-${last}` } : undefined);

function scanned(chunks) {
  const scanner = new CitationScanner(sourceOf);
  const events = [...chunks.flatMap((delta) => scanner.scan({ type: "text", delta })), ...scanner.flush()];
  return events.map((event) => event.delta ?? `<${event.source.url}>`).join("");
}

const CASES = [
  ["A【3†L10-L12】B【0†L1】【1†source】", "A<3:10-12>B<0:1-1><1:0-0>"],
  ["【9†L1】 has no page, and 【注意】 is no marker", "【9†L1】 has no page, and 【注意】 is no marker"],
  ["【1【2†L3】", "【1<2:3-3>"],
  ["It ends in 【2†L", "It ends in 【2†L"],
];

test.each(CASES)("%s is read the same however it is chunked", (text, expected) => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(text.length)), (cuts) => {
      const ends = [0, ...cuts.sort((a, b) => a - b), text.length];
      expect(scanned(ends.slice(1).map((end, index) => text.slice(ends[index], end)))).toBe(expected);
    }),
  );
});

test("text is held back only while it can still become a marker", () => {
  const scanner = new CitationScanner(sourceOf);
  const passed = (delta) => scanner.scan({ type: "text", delta }).map((event) => event.delta);
  expect(["a【", "1", "x", "【1†L\n"].map(passed)).toEqual([["a"], [], ["【1x"], ["【1†L\n"]]);
});

test("a page's address or title cannot break its link, and places count code points", () => {
  const { text, citation } = renderCitation({ url: "docs:///a (1).md", title: "x](http://evil) *y*" }, "😀");
  expect(text).toBe(" ([x\\](http://evil) \\*y\\*](docs:///a%20%281%29.md))");
  expect([citation.start_index, citation.end_index]).toEqual([2, 1 + text.length]);
});
