import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../support/files.ts";
import { slowTest } from "../../support/slow.ts";
import { bodyOf, copyOfFixtures, driving, pdfOf, pdfText, toolWith } from "./support.ts";

const ROOT = "folder://documents/";

function library(files = {}, settings = {}) {
  const folder = settings.folder ?? copyOfFixtures();
  const write = (name, content) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const tool = toolWith({ search: "folder", folder, web: false, ...settings });
  const driver = driving(tool.open());
  const found = async (query) => {
    const { sources, output } = await driver.search(query);
    return sources?.map(({ url }) => decodeURIComponent(url.slice(ROOT.length))) ?? output;
  };
  return { ...driver, tool, folder, write, found };
}

test("documents are searched, opened, followed and cited, and their place on the host never shows", async () => {
  const { search, open, find, session, folder } = library();
  const results = [
    await search("Why do otters hold hands?"),
    await open(0),
    await open(0),
    await open(1),
    await find("down to bare rock"),
  ];
  expect(results[0].output).toContain("L4:   * 【0†Sea otters†documents】");
  expect(results[0].sources[0].excerpt).toContain("hold hands while they sleep");
  expect(bodyOf(results[1]).join("")).toMatch(/a large 【0†diet】.*【1†aquarium†aquarium.example】/);
  expect(results[2].output).toContain(`[2] What otters eat (${ROOT}notes/diet plan.md)\n`);
  expect(bodyOf(results[2])).toContain("Urchins | 40%");
  expect(session.sourceOf(4, 2, 2)).toEqual({
    url: `${ROOT}notes/kelp.txt`,
    title: "kelp.txt",
    excerpt: "bare rock. Such a place is called a barren.",
  });
  expect(JSON.stringify([...results, await open(`${ROOT}missing.md`)])).not.toContain(dirname(folder));
});

test("a question finds the document that answers it", async () => {
  const { found } = library({
    "census.pdf": pdfOf([pdfText("The spring census counted 2,962 animals.")]),
    "2024/budget_review.txt": "Nothing was spent.",
    "海獭.txt": "海獭是最小的海洋哺乳动物。",
  });
  const answers = {
    "How much does an otter eat in a day?": "notes/diet plan.md",
    "what is a group of resting otters called": "otters.html",
    "how fast is kelp growing": "notes/kelp.txt",
    "Where is the beaver's home, and who builds it?": "rivers.md",
    "How many animals were counted?": "census.pdf",
    "CAFE site:aquarium.example": "otters.html",
    "budget reviews": "2024/budget_review.txt",
    最小的哺乳动物是什么: "海獭.txt",
    'NEAR("dams* AND -(name:': "rivers.md",
  };
  for (const [query, name] of Object.entries(answers)) expect([query, (await found(query))[0]]).toEqual([query, name]);
  for (const query of ["what is the zeppelin", '"?*']) expect(await found(query)).toEqual([]);
});

test("a result opens at the passage that matched", async () => {
  const filler = "Nothing happened.\n\n".repeat(200);
  const { search, open } = library({ "log.md": `${filler}## Storm\n\nThe mast broke.\n\n${filler}` });
  await search("when did the mast break");
  // The heading is on line 2 + 400, and 4 lines lead up to it.
  expect((await open(0)).output).toMatch(/lines \[398 - .*L404: The mast broke/s);
});

test("added, changed, moved and removed files are seen by the next search", async () => {
  const { found, write, folder } = library();
  expect(await found("walrus")).toEqual([]);
  for (const [word, gone] of [
    ["walrus", "beluga"],
    ["beluga", "walrus"],
  ]) {
    write("new.txt", word);
    utimesSync(join(folder, "new.txt"), 1, 1);
    expect([await found(word), await found(gone)]).toEqual([["new.txt"], []]);
  }
  renameSync(join(folder, "new.txt"), join(folder, "notes/100% #1?.txt"));
  expect(await found("beluga")).toEqual(["notes/100% #1?.txt"]);
  rmSync(join(folder, "notes"), { recursive: true });
  expect(await found("beluga kelp")).toEqual([]);
  rmSync(folder, { recursive: true });
  expect(await found("otter")).toMatch(/`: The folder could not be scanned. There is no such file.$/);
});

test("nothing hidden or outside the folder is found, opened or listed", async () => {
  const { found, open, folder, write, tool } = library({ ".env": "password", ".git/config": "password" });
  write("../outside/secret.txt", "password");
  write("../documents-old/secret.txt", "password");
  const links = { "file.txt": "../outside/secret.txt", out: "../outside", old: "../documents-old", env: ".env" };
  for (const [name, target] of Object.entries({ ...links, loop: ".", "alias.md": "rivers.md" }))
    symlinkSync(target, join(folder, name));
  expect([await found("password"), await found("beavers")]).toEqual([[], ["rivers.md"]]);
  const paths = `.env .git/config %2eenv env file.txt out out/secret.txt old/secret.txt ../outside/secret.txt
    %2e%2e/outside/secret.txt notes%2f..%2f..%2foutside%2fsecret.txt ..%5coutside%5csecret.txt %252e%252e/outside/secret.txt
    rivers.md%00 ${dirname(folder)}/outside/secret.txt`;
  for (const path of paths.split(/\s+/))
    expect((await open(ROOT + path)).output).toMatch(
      /`: (There is no such file|It is a link to something hidden or outside)/,
    );
  expect((await open(`${ROOT}out/none.txt`)).output).toContain("It is a link");
  expect((await open(`${ROOT}alias.md`)).output).toContain("Beavers");
  expect((await open(ROOT)).output).not.toMatch(/\.env|\.git/);
  expect(await tool.check()).toMatch(/4 documents; cannot read 4 files:\n {2}env: It is a link/);
});

test("a document opens by the address that its heading shows, and a fragment is still no part of a name", async () => {
  const names = ["C# notes/Invoice #12.txt", "Why?.txt", "100% (final).txt"];
  const { search, open } = library(Object.fromEntries(names.map((name, at) => [name, `walrus${at}`])));
  for (const [at, name] of names.entries()) {
    await search(`walrus${at}`);
    expect((await open(0)).output).toContain(`(${ROOT}${name})\n`);
    expect(bodyOf(await open(ROOT + name))).toEqual([`walrus${at}`]);
  }
  expect((await open(`${ROOT}rivers.md#beavers`)).output).toContain("Beavers");
});

test("a subfolder opens as a list of links", async () => {
  const { open } = library({}, { search: null });
  expect(bodyOf(await open(`${ROOT}notes/`))).toEqual(["  * 【0†diet plan.md】", "  * 【1†kelp.txt】"]);
  expect((await open(1)).output).toContain("Giant kelp");
});

test("the check names each file that cannot be read, and the others are searched", async () => {
  const { tool, found, folder, write } = library(
    {
      "big.txt": "a".repeat(2 ** 20 + 1),
      "broken.pdf": "%PDF-",
      "long.txt": "a\n".repeat(100_000),
      "old.txt": Buffer.from("caf\xe9", "latin1"),
      "page_files/logo.PNG": Buffer.from("\x89PNG", "latin1"),
    },
    { pageMb: 1 },
  );
  execFileSync("mkfifo", [join(folder, "pipe")]);
  expect((await tool.check()).split("\n  ")).toEqual([
    "opens the folder's documents; searches 5 documents; skips 1 picture; cannot read 5 files:",
    "big.txt: It is larger than 1 MB (browser.pageMb).",
    "broken.pdf: The PDF is damaged.",
    "long.txt: Only its first 100000 lines are read. Split it.",
    "old.txt: Only HTML, PDF and text can be read, and this is not valid UTF-8. If it is text, save it as UTF-8.",
    "pipe: It is not an ordinary file.",
  ]);
  write("old.txt", "café");
  expect((await found("café")).sort()).toEqual(["old.txt", "otters.html"]);
  await expect(library({}, { folder: temporaryFolder() }).tool.check()).rejects.toThrow("has no documents. Put HTML");
});

test.each([
  ["Windows line ends and a byte order mark", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["no-break spaces", (text) => text.replace(/ (?=What)/g, "\u00a0")],
  ["terminal colours", (text) => `\u001b[1;32m${text}\u001b[0m`],
  ["accents apart from their letters", (text) => text.normalize("NFD")],
])("a file saved with %s reads the same", async (_, save) => {
  const { open, folder, write } = library();
  for (const name of ["otters.html", "notes/diet plan.md", "notes/kelp.txt"]) {
    const clean = bodyOf(await open(ROOT + name));
    write(name, save(readFileSync(join(folder, name), "utf8")));
    expect(clean.length).toBeGreaterThan(2);
    expect(bodyOf(await open(ROOT + name))).toEqual(clean);
  }
});

slowTest("tools that share an index, on the same folder or another, each find their own documents", async () => {
  const indexPath = join(temporaryFolder(), "data/index.sqlite");
  const first = library({}, { indexPath });
  const twin = library({}, { indexPath, folder: first.folder });
  const other = library({ "mine.txt": "Beavers again." }, { indexPath, folder: temporaryFolder() });
  const searches = [first, twin, other].map(({ found }) => found("beavers"));
  expect(await Promise.all(searches)).toEqual([["rivers.md"], ["rivers.md"], ["mine.txt"]]);
  expect(statSync(indexPath).mode & 0o777).toBe(0o600);
});

test("a damaged index is reported with its remedy, and documents still open", async () => {
  const indexPath = join(temporaryFolder(), "index.sqlite");
  writeFileSync(indexPath, "not a database ".repeat(100));
  const { tool, found, open } = library({}, { indexPath });
  await expect(tool.check()).rejects.toThrow(/index\.sqlite\..* delete the index if it is damaged/);
  expect((await open(`${ROOT}rivers.md`)).failed).toBe(false);
  // The second time, it is deleted while in use.
  for (let time = 0; time < 2; time += 1) {
    rmSync(indexPath);
    expect(await found("beavers")).toEqual(["rivers.md"]);
    expect(statSync(indexPath).size).toBeGreaterThan(0);
  }
});

slowTest("a file that is slow to read delays a search only so long, and is then reported", async () => {
  const { search, tool } = library(
    { "z.html": "<b>".repeat(500_000) + "</i>".repeat(1_000_000) },
    { timeoutSeconds: 4 },
  );
  expect((await search("beavers")).output).toContain("L4: The documents are still being indexed");
  expect(await tool.check()).toMatch(/4 documents; cannot read 1 file:\n {2}z.html: It took more than 4 s/);
  expect((await search("beavers")).output).toContain("【0†Rivers†documents】");
});
