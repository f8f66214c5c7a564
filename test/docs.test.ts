import { existsSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { marked } from "marked";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";

const PAGES = globSync(["README.md", "docs/**/*.md"]);
const read = (page) => readFileSync(page, "utf8");

function tokensOf(markdown, type) {
  const found = [];
  marked.walkTokens(marked.lexer(markdown), (token) => void (token.type === type && found.push(token)));
  return found;
}

/** As GitHub makes them. */
const anchorsOf = (page) =>
  tokensOf(read(page), "heading").map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );

function isDead(page, href) {
  if (/^https?:/.test(href)) return false;
  const [path, anchor] = href.split("#");
  const target = path === "" ? page : posix.join(posix.dirname(page), path);
  return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
}

const inPages = (type, field) =>
  PAGES.flatMap((page) => tokensOf(read(page), type).map((token) => [page, token[field]]));

test("every link in the manual leads to a file, and to a heading in it", () => {
  const links = inPages("link", "href");
  expect(links.length).toBeGreaterThan(200);
  expect(links.filter(([page, href]) => isDead(page, href))).toEqual([]);
});

test.each(["nowhere.md", "usage.md#nowhere", "#nowhere"])("%s is seen to be dead", (href) => {
  expect(isDead("docs/api.md", href)).toBe(true);
});

test("every source file that the manual names is there", () => {
  const paths = inPages("codespan", "text").filter(
    ([, text]) => /^(src|harmony|test|tools\/\w+[./]|\.ci)[\w./-]*$/.test(text) && text.includes("/"),
  );
  expect(paths.length).toBeGreaterThan(30);
  expect(paths.filter(([, path]) => !existsSync(path))).toEqual([]);
});

test("the README links to every page", () => {
  const linked = tokensOf(read("README.md"), "link").map(({ href }) => href.split("#")[0]);
  expect(PAGES.filter((page) => page !== "README.md" && !linked.includes(page))).toEqual([]);
});
