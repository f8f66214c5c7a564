import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { buildKernels } from "../../../src/engine/onnx/kernels/build.ts";
import { supportedInstructionSets } from "../../../src/engine/onnx/kernels/instruction-sets.ts";
import { run } from "../../support/cli.ts";
import { temporaryFolder } from "../../support/files.ts";
import { KERNELS, TESTS_KERNELS } from "../../support/models/kernels.ts";
import { slowTest } from "../../support/slow.ts";

const instructionSet = "avx2";

test.each([
  ["avx2 fma f16c avx512f avx512bw avx512vl avx512_vnni", ["avx512", "avx2"]],
  ["avx2 fma f16c avx512f avx512bw avx512vl", ["avx2"]],
  ["fp asimd asimddp", ["neon"]],
  ["fp asimd", []],
  ["sse4_2 avx", []],
])("a processor with %s gets %j", (features, sets) => {
  expect(supportedInstructionSets(features.split(" "))).toEqual(sets);
});

test("with no compiler there are no kernels, and the reason has the remedy", async () => {
  const folder = temporaryFolder();
  const { whyNot } = await buildKernels({ folder, instructionSet, compiler: "no-such-compiler" });
  expect(whyNot).toMatch(/^There is no C compiler "no-such-compiler". Install gcc or clang/);
  expect(readdirSync(folder)).toEqual([]);
});

test("a compiler that fails is quoted, and leaves nothing behind", async () => {
  const [folder, script] = [temporaryFolder(), join(temporaryFolder(), "cc.cjs")];
  writeFileSync(script, 'console.error("In file included:\\nfatal error: stdint.h: No such file"); process.exit(1);');
  const { whyNot } = await buildKernels({ folder, instructionSet, compiler: `node ${script}` });
  expect(whyNot).toMatch(/could not build them \(fatal error: stdint.h: No such file\). Install/);
  expect(readdirSync(folder)).toEqual([]);
});

test("a cache folder that cannot be made is named as the cause", async () => {
  const file = join(temporaryFolder(), "file");
  writeFileSync(file, "");
  const { whyNot } = await buildKernels({ folder: join(file, "kernels"), instructionSet });
  expect(whyNot).toMatch(/could not be stored or loaded \(ENOTDIR.*Use a cache folder/);
});

slowTest("with the kernels turned off, demo still answers, and doctor says what that costs", async () => {
  const options = { env: { RUNTIME_KERNELS: "false" } };
  const model = ["--model", "demo", "--tools", "none"];
  expect((await run(["chat", ...model, "Hi"], options)).stdout).toMatch(/^I am demo/);
  expect((await run(["doctor", ...model], options)).stdout).toMatch(/kernels setting is off.\s+Without them it is/);
});

describe.runIf(TESTS_KERNELS)("with a C compiler", () => {
  test("kernels that have been built need it no more", async () => {
    expect(await buildKernels({ compiler: "no-such-compiler" })).toEqual({ ...KERNELS, path: expect.any(String) });
  });
});
