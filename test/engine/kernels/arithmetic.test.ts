import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { globSync } from "tinyglobby";
import { describe, expect, test } from "vitest";
import { COMPILER_FLAGS, SOURCE_FOLDER } from "../../../src/engine/onnx/kernels/build.ts";
import { INSTRUCTION_SETS, supportedInstructionSets } from "../../../src/engine/onnx/kernels/instruction-sets.ts";
import { temporaryFolder } from "../../support/files.ts";

const HERE = import.meta.dirname;
const run = promisify(execFile);
const KERNELS = globSync("*.c", { cwd: SOURCE_FOLDER, absolute: true });
const CHECKS = globSync("*.c", { cwd: HERE, absolute: true });
const STRICT = [...COMPILER_FLAGS, "-Wall", "-Wextra", "-Werror", `-I${SOURCE_FOLDER}`];
/** Unrolling under the sanitizers takes the compiler minutes. */
const SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"];

const has = (name) => supportedInstructionSets().includes(name);
const natively = (name) => ({ compiler: "gcc", flags: INSTRUCTION_SETS[name].flags, launcher: [] });
/** SIMDe does in C what each AVX-512 intrinsic is defined to do. Its vectors are wider than the processor's. */
const UNDER_SIMDE = {
  ...natively("avx2"),
  flags: ["-DUSE_AVX512", "-mavx2", "-mfma", "-mf16c", "-Wno-psabi", "-include", join(HERE, "emulated-avx512.h")],
};
const UNDER_QEMU = {
  ...natively("neon"),
  compiler: "aarch64-linux-gnu-gcc",
  // The leak checker needs ptrace, which qemu-user lacks.
  launcher: ["env", "ASAN_OPTIONS=detect_leaks=0", "qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"],
};

async function check({ compiler, flags, launcher }, moreFlags) {
  const program = join(temporaryFolder(), "check");
  await run(compiler, [...STRICT, ...flags, ...moreFlags, ...KERNELS, ...CHECKS, "-lm", "-o", program]);
  const [command, ...args] = [...launcher, program];
  return (await run(command, args)).stdout;
}

describe.runIf(process.env.TEST_KERNELS)("the kernels (need TEST_KERNELS, gcc, SIMDe and qemu-user)", () => {
  describe.each([
    { set: "AVX2", lanes: 8, way: has("avx2") && natively("avx2") },
    { set: "AVX-512", lanes: 16, way: has("avx512") ? natively("avx512") : has("avx2") && UNDER_SIMDE },
    { set: "NEON", lanes: 4, way: has("neon") ? natively("neon") : UNDER_QEMU },
  ])("with $set", ({ lanes, way }) => {
    test.runIf(way).each([
      ["under the sanitizers", SANITIZED],
      ["as they are built for use", []],
    ])("agree with plain arithmetic, and with themselves in a batch, %s", async (_, moreFlags) => {
      expect(await check(way, moreFlags)).toBe(`34 cases agree, in ${lanes} lanes\n`);
    });
  });

  test.runIf(process.arch === "x64")("compile to real AVX-512 instructions", async () => {
    const flags = [...STRICT, ...INSTRUCTION_SETS.avx512.flags, "-shared", "-fPIC"];
    const library = join(temporaryFolder(), "kernels.so");
    await run("gcc", [...flags, ...KERNELS, "-o", library]);
    expect((await run("objdump", ["-d", library], { maxBuffer: 1e8 })).stdout).toMatch(/vpdpbusd.*zmm/);
  });
});
