import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";

/** A part may import only from rows below its own. Biome checks for cycles inside a part. */
const LAYERS = [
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
  ["src/thread.ts"],
  ["src/errors.ts", "src/parse-json.ts", "src/package-path.ts", "src/text-file.ts", "src/validate.ts"],
  ["harmony", "tools"],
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

test("imports point one way, and koa and onnxruntime stay in their folders", () => {
  const imports = globSync("{src,harmony,tools}/**/*.ts").flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:from |import\(?\s*)"([^"]+)"/g)].map(([, name]) => [file, name]),
  );
  expect(imports.length).toBeGreaterThan(200);
  expect(imports.filter(([file, name]) => faultOf(file, name))).toEqual([]);
});

test.each([
  ["harmony/parser.ts", "../src/errors.ts"],
  ["src/engine/engine.ts", "../model/model.ts"],
  ["src/engine/engine.ts", "../../harmony/tokens.ts"],
  ["src/cli/serve.ts", "koa"],
])("%s may not import %s", (file, name) => {
  expect(faultOf(file, name)).toBeTruthy();
});
