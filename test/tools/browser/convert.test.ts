import fc from "fast-check";
import { expect, test } from "vitest";
import { layOut, wrap } from "../../../tools/browser/pages/layout.ts";
import { convert } from "../../../tools/browser/reader/convert.ts";
import { pdfOf, pdfText } from "./support.ts";

const read = (body, contentType = "text/html") =>
  convert({ url: "https://a.example/dir/page", contentType, bytes: Buffer.from(body) });
const textOf = async (...content) => (await read(...content)).lines.slice(2).join("\n");
const x = (count) => "x".repeat(count);

/** The breaks are those of Python's textwrap.wrap(line, 80, replace_whitespace=False, drop_whitespace=False). */
test.each([
  [`${x(78)} |ab`],
  [`${x(80)}| a`],
  [`${x(70)} well-|known-fact`],
  [`${x(75)} |a-known`],
  [`${x(75)} |12-345`],
  [`${x(74)} so--|then`],
  [`ab ${x(77)}|${x(80)}|${x(3)}`],
  [`${"1".repeat(50)}-|${"2".repeat(50)}`],
  [`${"🦦".repeat(80)}|🦦`],
])("a line is wrapped as %s", (marked) => {
  expect(wrap(marked.replaceAll("|", ""))).toEqual(marked.split("|"));
});

test("wrapping loses nothing, and no line is empty or wider than 80", () => {
  const unit = fc.constantFrom("a", "word", " ", "-", "é", "🦦", ".", x(50));
  fc.assert(
    fc.property(fc.string({ unit, minLength: 1, maxLength: 90, size: "max" }), (line) => {
      expect(wrap(line).join("")).toBe(line);
      for (const piece of wrap(line)) expect(piece).toMatch(/^[^\p{Cs}]{1,80}$/u);
    }),
  );
});

test("a link is reduced to its text wherever it is wrapped", () => {
  for (let lead = 50; lead < 82; lead += 1)
    expect(layOut(`${x(lead)} 【12†two words†some-host.example】 a†b`).plain.join("")).toBe(
      `${x(lead)} two words a†b\n`,
    );
});

test.each([
  ["<ul><li><p>a.</p><ol start=3><li>b.<li>c.</ol><li>d.</ul>e.", "  * a.\n\n    3. b.\n    4. c.\n  * d.\n\ne."],
  ["<table><tr><th>A<th>B<th>C.<tr><td><td>2<td>3.<tr><td>4<td><td>6</table>", "A | B | C.\n| 2 | 3.\n4 | | 6"],
  ["<pre>if a:\n\tb  &lt; c\n\n\n\nd</pre>", "if a:\n        b  < c\n\nd"],
  ["a.<br>b.<br><br><br>c <b>W</b>ord&nbsp;&amp;\n more", "a.\nb.\n\nc Word & more"],
  ["<script>a<b</script><style>p{}</style><svg><title>t</title><path/></svg><math><mi>x</mi></math>kept", "kept"],
  ["x<sup>2</sup> <sup>a b</sup> <sup><a href=#n>[1]</a></sup> <del>5</del> 4", "x^{2} a b [1] ~~5~~ 4"],
  ["<img src=a> <img title=T> <img alt='【1†A】'>", "[Image 0] [Image 1: T] [Image 2: 〖1†A〗]"],
  ["<h2></h2><blockquote><p>Said.</p></blockquote>", "> Said."],
  ["<script>render()</script>", "[The page has no text.]"],
  ['<title/><script src="a.js"/><p>XHTML<br/>too', "XHTML \ntoo"],
  ["<p>A tag is cut <a hre", "A tag is cut"],
])("%s reads as text", async (html, text) => {
  expect(await textOf(html)).toBe(text);
});

test("links get one id for each URL, and only those that can be followed get any", async () => {
  const { lines, links } =
    await read(`<base href="/base/"><a href="a#one">a†</a> <a href=#top>top</a> <a href=a#two> b </a>
    <a href="mailto:a@a.example">m</a> <a href="javascript:f()">j</a> <a href="folder://documents/a">f</a> <a href=e></a>
    <a href="http://[">bad</a><a href="//b.example:81/"><h2>Card</h2><img alt=i> text</a>`);
  expect(lines.slice(2)).toEqual([
    "【0†a‡】 top 【0†b】 m j f bad",
    "",
    "## 【1†Card†b.example:81】",
    "",
    "[Image 0: i] 【1†text†b.example:81】",
  ]);
  expect(links).toEqual(["https://a.example/base/a", "https://b.example:81/"]);
});

test("a page can forge no marker, header or line, and hide no text", async () => {
  const page = await read("<title>A\n[9] &#x3010;B】</title>&#12304;0†x&#12305; a\u200bb\u001b\u{e0041} <|end|> 🦦");
  expect(page.title).toBe("A [9] 〖B〗");
  expect(page.lines.slice(2)).toEqual(["〖0†x〗 ab <|end|> 🦦"]);
  expect(await textOf("a\rL7: b\u2028<b>【1†c】", "text/plain")).toBe("a\nL7: b\n<b>〖1†c〗");
});

test("Markdown has its links, and keeps what only looks like a tag", async () => {
  const page = await read("# Types\n\nUse List<String>, [as here][1].\n\n<script>\n\n[1]: ../x.md", "text/markdown");
  expect(page).toMatchObject({ title: "Types", links: ["https://a.example/x.md"] });
  expect(page.lines.slice(2)).toEqual(["# Types", "", "Use List<String>, 【0†as here】.", "", "<script>"]);
});

const latin1 = (text) => Buffer.from(text, "latin1");

test.each([
  ["text/html; charset=ISO-8859-1", latin1("\x93caf\xe9\x94 \x80"), "“café” €"],
  ["text/html", latin1('<meta charset="shift_jis">\x93\xfa\x96\x7b'), "日本"],
  ["text/html", latin1('<meta http-equiv=Content-Type content="text/html; charset=koi8-r">\xc4\xc1'), "да"],
  ['text/html; charset="utf-8"', '<meta charset="koi8-r">é', "é"],
  ["text/html; charset=koi8-r", Buffer.from("\ufeffé", "utf16le"), "é"],
  ["text/html; charset=nonsense", "é", "é"],
  ["text/html", latin1("a\xffb"), "a\ufffdb"],
  ["text/plain", "<meta charset=koi8-r>é", "<meta charset=koi8-r>é"],
  ["application/json", '{"a":"<b>"}', '{"a":"<b>"}'],
  ["", "<!DOCTYPE html><p>a", "a"],
])("%s is decoded as a browser would (%#)", async (type, bytes, text) => {
  expect(await textOf(bytes, type)).toBe(text);
});

test("a PDF gives its title and each page's lines, whatever type it is served as", async () => {
  const pdf = pdfOf([pdfText("First line.", "Second line."), "", pdfText("Last.")], { title: "Census" });
  const { title, lines } = await read(pdf, "application/octet-stream");
  expect([title, ...lines.slice(2)]).toEqual([
    "Census",
    "[Page 1]",
    "First line.",
    "Second line.",
    "",
    "[Page 3]",
    "Last.",
  ]);
});

test.each([
  ["application/pdf", pdfOf([""]), "The PDF has no text. If it is a scan"],
  ["application/pdf", "nonsense", "The PDF is damaged."],
  ["image/png", "PNG", "Only HTML, PDF and text can be read, and this is image/png."],
  ["application/octet-stream", "PK\0\0", "this has zero bytes"],
])("%s that cannot be read says why (%#)", async (type, bytes, message) => {
  await expect(read(bytes, type)).rejects.toThrow(message);
});

test("deep nesting loses no text, and an endless page is cut with a note", async () => {
  expect(await textOf(`${"<div>".repeat(20_000)}deep`)).toBe("deep");
  const { lines } = await read("a\n".repeat(150_000), "text/plain");
  expect(lines.slice(99_999)).toEqual(["a", "[The page is cut here, after 100000 lines.]"]);
});
