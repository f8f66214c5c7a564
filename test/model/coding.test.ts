import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { toFunctionTool } from "../../src/model/as-functions.ts";
import { toCommandLine } from "../../src/model/coding/commands.ts";
import { formatPatch, parsePatch } from "../../src/model/coding/patches.ts";
import { findStandIn } from "../../src/model/coding/stand-ins.ts";
import { clientPatch } from "../../src/model/coding/trained-tools.ts";

const parse = (...lines) => parsePatch(JSON.stringify({ patch: lines.join("\n") }));

test.skipIf(process.platform === "win32")("a real shell reads a command line as the words that it was made of", () => {
  const word = fc.string({ unit: fc.constantFrom(..."a =-'\"\\$`;&|<>(){}*?~#!\né") });
  const lists = fc.sample(fc.array(word, { minLength: 1, maxLength: 4 }), { seed: 1, numRuns: 200 });
  const lines = lists.map((words, at) =>
    toCommandLine({ words: ["printf", String.raw`%s\0`, ...words], workdir: at % 10 === 0 ? "/" : undefined }),
  );
  expect(execFileSync("sh", { input: lines.join("\n"), encoding: "utf8" })).toBe(`${lists.flat().join("\0")}\0`);
});

test.skipIf(process.platform === "win32")("no part of a script runs if its folder is missing", () => {
  const line = toCommandLine({ words: ["sh", "-c", "echo one; echo two"], workdir: "/no such folder; echo three" });
  expect(execFileSync("sh", { input: `${line} 2>/dev/null || echo failed`, encoding: "utf8" })).toBe("failed\n");
});

test("a patch is read back as the changes that it was made of, whatever their lines say", () => {
  const text = fc.constantFrom("", "a", "*** End Patch", "*** Delete File: x", "@@", "EOF", " ", "b\r");
  const diff = (marks) =>
    fc.array(fc.tuple(fc.constantFrom(...marks), text)).map((lines) => lines.map((it) => `${it.join("")}\n`).join(""));
  const path = fc.constantFrom("a", "src/b c.ts", "é");
  const change = fc.oneof(
    fc.record({ action: fc.constant("Add"), path, diff: diff("+") }),
    fc.record({ action: fc.constant("Update"), path, moveTo: fc.option(path, { nil: undefined }), diff: diff(" +-") }),
    fc.record({ action: fc.constant("Delete"), path, diff: fc.constant("") }),
  );
  const survives = (changes) => void expect(parse(formatPatch(changes))).toEqual(changes);
  fc.assert(fc.property(fc.array(change, { minLength: 1, maxLength: 4 }), survives), { seed: 1 });
});

test("patches that the model joined lose no file, and an empty unchanged line gets its space", () => {
  const first = ["*** Begin Patch", "*** Update File: a", "@@", "", "-b", "", "*** End Patch", ""];
  expect(parse(...first, "*** Begin Patch", "*** Delete File: c", "*** End Patch ***")).toEqual([
    { action: "Update", path: "a", diff: "@@\n \n-b\n" },
    { action: "Delete", path: "c", diff: "" },
  ]);
});

test.each([
  [["*** Begin Patch", "*** End Patch"], /changes no file/],
  [["*** Add File: a", "text"], /"text" cannot stand under "Add File"/],
  [["*** Update File: a", "+b", "*** Rename File: c"], /"\*\*\* Rename File: c" cannot stand/],
  [["*** Delete File: a", "*** End Patch", "+b"], /"\+b" is in no/],
])("%j is a mistake", (lines, mistake) => {
  expect(parse(...lines).mistake).toMatch(mistake);
});

const SHELL = { kind: "function", name: "shell", parameters: { properties: { command: { type: "string" } } } };

test.each([
  ["needs another argument", { ...SHELL, parameters: { ...SHELL.parameters, required: ["command", "host"] } }],
  ["takes no command", { ...SHELL, parameters: { properties: { size: { type: "string" } } } }],
  ["is strict", { ...SHELL, rule: { kind: "json" } }],
  ["is in a namespace", { ...SHELL, namespace: "remote" }],
  ["is not among the allowed tools", SHELL, ["functions.add"]],
])("a shell that %s is no stand-in", (_, tool, allowed) => {
  expect(findStandIn("container.exec", { builtins: [], functions: [SHELL] })).toMatchObject({ name: "shell" });
  expect(findStandIn("container.exec", { builtins: [], functions: [tool], allowed })).toBeUndefined();
});

test("a model that was not trained on patches is told their format", () => {
  expect(toFunctionTool(clientPatch())).toMatchObject({
    name: "repo_browser.apply_patch",
    description: expect.stringContaining("*** Update File: <path>"),
    parameters: { required: ["patch"] },
  });
});

test("a patch may come bare, and must have its end", () => {
  const start = "*** Begin Patch\n*** Update File: a\n@@\n-x\n";
  expect(parsePatch(`${start}*** End Patch`)).toMatchObject([{ path: "a", diff: "@@\n-x\n" }]);
  expect(parsePatch(JSON.stringify({ patch: start }))).toEqual({
    mistake: expect.stringContaining("does not end with"),
  });
});
