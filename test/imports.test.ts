import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";

/** A part may import only from rows below its own. */
const LAYERS = [
  ["src/console"],
  ["src/cli"],
  ["src/index.ts"],
  ["src/runtime"],
  ["src/api", "src/settings"],
  ["src/agent", "src/audit"],
  ["src/model"],
  ["src/grammar"],
  ["src/model/tokenizer"],
  ["src/engine", "src/usage"],
  ["src/weights", "src/store"],
  ["src/thread-pool.ts"],
  ["src/thread.ts", "src/spare-thread.ts"],
  [
    "src/errors.ts",
    "src/markdown-marks.ts",
    "src/model-names.ts",
    "src/parse-json.ts",
    "src/package-path.ts",
    "src/text-file.ts",
    "src/validate.ts",
  ],
  ["harmony", "tools", "src/reachable.ts"],
];
const OWNERS = [
  [/^(koa|@koa\/)/, "src/api/"],
  [/^@photostructure\//, "src/store/", "tools/browser/"],
  [/^(koffi|onnxruntime)/, "src/engine/onnx/"],
];

const partOf = (path) => LAYERS.flat().findLast((part) => path === part || path.startsWith(`${part}/`));
const rowOf = (path) => LAYERS.findIndex((row) => row.includes(partOf(path)));

function faultOf(file, name) {
  if (!name.startsWith("."))
    return (
      OWNERS.some(([pattern, ...owners]) => pattern.test(name) && !owners.some((owner) => file.startsWith(owner))) &&
      "not its library"
    );
  const target = posix.join(posix.dirname(file), name);
  if (file.startsWith("src/api/run/") && target.startsWith("src/api/http/")) return "a run knows no transport";
  if (file.startsWith("src/agent") && target.startsWith("src/engine/remote")) return "the agent knows no engine";
  if (file.startsWith("src/engine") && target.startsWith("harmony")) return "the engine knows no format";
  return (rowOf(file) < 0 || (partOf(target) !== partOf(file) && rowOf(target) <= rowOf(file))) && "not a lower layer";
}

/** Type imports too. */
const IMPORTS = new Map(
  globSync("{src,harmony,tools}/**/*.{ts,tsx}").map((file) => [
    file,
    [...readFileSync(file, "utf8").matchAll(/(?:from |import\(?\s*)"([^"]+)"/g)].map(([, name]) => name),
  ]),
);

function findCycle(imports) {
  const cleared = new Set();
  function visit(file, path) {
    if (path.includes(file)) return [...path.slice(path.indexOf(file)), file];
    if (cleared.has(file)) return undefined;
    for (const name of imports.get(file) ?? []) {
      const cycle = name.startsWith(".") && visit(posix.join(posix.dirname(file), name), [...path, file]);
      if (cycle) return cycle;
    }
    cleared.add(file);
  }
  return [...imports.keys()].map((file) => visit(file, [])).find(Boolean);
}

test("imports point one way, and koa and onnxruntime stay in their folders", () => {
  const imports = [...IMPORTS].flatMap(([file, names]) => names.map((name) => [file, name]));
  expect(imports.length).toBeGreaterThan(200);
  expect(imports.filter(([file, name]) => faultOf(file, name))).toEqual([]);
});

test("no files import each other in a circle", () => {
  expect(findCycle(IMPORTS)).toBeUndefined();
  const circle = new Map(Object.entries({ "a/x.ts": ["./y.ts"], "a/y.ts": ["../z.ts"], "z.ts": ["./a/x.ts"] }));
  expect(findCycle(circle)).toEqual(["a/x.ts", "a/y.ts", "z.ts", "a/x.ts"]);
});

test.each([
  ["harmony/parser.ts", "../src/errors.ts"],
  ["src/engine/engine.ts", "../model/model.ts"],
  ["src/engine/engine.ts", "../../harmony/tokens.ts"],
  ["src/cli/serve.ts", "koa"],
])("%s may not import %s", (file, name) => {
  expect(faultOf(file, name)).toBeTruthy();
});
