/** What can be said of the package without installing it. .ci/install-check does the rest. */

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import manifest from "../package.json";
import * as library from "../src/index.ts";
import { slowTest } from "./support/slow.ts";

test("the library exports four values and eight types", () => {
  expect(Object.keys(library).sort()).toEqual(["RuntimeError", "createRuntime", "defineFunction", "serve"]);
  const declared = readFileSync(manifest.exports["."].types, "utf8");
  const types = [...declared.matchAll(/^export (?:interface|type) (?:\{ (.*) \}|(\w+))/gm)].flatMap(([, list, name]) =>
    name ? [name] : list.split(", "),
  );
  expect(types.sort()).toEqual([
    ...["CallOptions", "LocalFunction", "ModelResponse", "ResponseEvent"],
    ...["ResponseRequest", "Runtime", "RuntimeOptions", "Server"],
  ]);
  expect(Object.keys(manifest.exports)).toEqual(["."]);
});

test("the sources import no package that an install would lack", () => {
  const names = globSync("{src,harmony,tools}/**/*.ts")
    .flatMap((file) => [
      ...readFileSync(file, "utf8").matchAll(/(?:^import |^import [^;]* from |\bimport\()"([^.#][^"]*)"/gm),
    ])
    .filter(([, name]) => !isBuiltin(name))
    .map(([, name]) => /^(@[^/]+\/)?[^/]+/.exec(name)[0]);
  expect(names).toContain("koa");
  expect([...new Set(names)].filter((name) => !(name in manifest.dependencies))).toEqual([]);
});

slowTest("the tarball has the code, the data, the manual and the licence, and nothing else", () => {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"], { encoding: "utf8" });
  const paths = JSON.parse(listing)[0].files.map(({ path }) => path);
  const wanted =
    /^(dist\/(src|harmony|tools)\/.*\.(js|d\.ts)|dist\/console\/[\w.]+|docs\/console\.png|tools\/(python|shell)\/guest\/\w+\.py|src\/engine\/onnx\/kernels\/c\/[\w-]+\.[ch]|config\/\w+\.yaml|models\/demo\/.*|docs\/.*\.md|examples\/\w+\.js)$/;
  expect(paths.filter((path) => !wanted.test(path)).sort()).toEqual([
    "CHANGELOG.md",
    "LICENSE",
    "NOTICE",
    "README.md",
    "package.json",
  ]);
  expect(paths).toEqual(expect.arrayContaining([manifest.bin.runtime, "models/demo/model.onnx.data"]));
});
