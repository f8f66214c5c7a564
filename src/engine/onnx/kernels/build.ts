/** Compiles the kernels with the machine's own C compiler, once for each version of their source. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, open, readdir, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { errorMessage } from "../../../errors.ts";
import { packagePath } from "../../../package-path.ts";
import { cachePath } from "../devices/cache-path.ts";
import { loadLibrary } from "../native-library.ts";
import { INSTRUCTION_SETS, type InstructionSetName, supportedInstructionSets } from "./instruction-sets.ts";

export const SOURCE_FOLDER: string = packagePath("src/engine/onnx/kernels/c");
/** A compiler that fuses products and sums where it likes could round a token otherwise in a batch than alone. */
export const COMPILER_FLAGS: readonly string[] = ["-std=gnu11", "-O3", "-ffp-contract=off", "-fno-trapping-math"];
const BUILD_TIMEOUT_MS: number = 120_000;

/** `whyNot` is whole sentences, with the remedy if there is one. */
export type Kernels =
  | { readonly path: string; readonly instructionSet: InstructionSetName; readonly whyNot?: undefined }
  | { readonly path?: undefined; readonly instructionSet?: undefined; readonly whyNot: string };

export interface BuildOptions {
  readonly folder?: string;
  /** A command, perhaps with arguments, as in `CC`. */
  readonly compiler?: string;
  readonly instructionSet?: InstructionSetName;
}

/** Never throws: the engine runs without them. */
export async function buildKernels({
  folder = cachePath("kernels"),
  compiler = process.env.CC || "cc",
  instructionSet = supportedInstructionSets()[0],
}: BuildOptions = {}): Promise<Kernels> {
  if (instructionSet === undefined)
    return { whyNot: "They need Linux or macOS, and a processor with AVX2 or with NEON's dot products." };
  try {
    const flags = [...COMPILER_FLAGS, ...INSTRUCTION_SETS[instructionSet].flags, "-shared", "-fPIC"];
    const files = (await readdir(SOURCE_FOLDER)).sort().map((name) => join(SOURCE_FOLDER, name));
    const hash = createHash("sha256").update(flags.join(" "));
    for (const file of files) hash.update(await readFile(file));
    const path = join(folder, `${process.platform}-${instructionSet}-${hash.digest("hex").slice(0, 16)}.so`);
    if (!existsSync(path)) await compile(compiler, [...flags, ...files.filter((file) => file.endsWith(".c"))], path);
    // Now, and not once a model has been converted for them: a folder may be mounted so that nothing in it can run.
    loadLibrary(path);
    return { path, instructionSet };
  } catch (error) {
    return { whyNot: explainFailure(compiler, error) };
  }
}

/** The library gets its name only when it is whole, so processes that start together may each build it. */
async function compile(compiler: string, args: readonly string[], path: string): Promise<void> {
  const [command, ...ownArgs] = compiler.trim().split(/\s+/) as [string, ...string[]];
  await mkdir(dirname(path), { recursive: true });
  const staging = await mkdtemp(`${path}.building-`);
  try {
    const draft = join(staging, "kernels.so");
    await promisify(execFile)(command, [...ownArgs, ...args, "-o", draft], { timeout: BUILD_TIMEOUT_MS });
    const file = await open(draft);
    await file.sync().finally(() => file.close());
    await rename(draft, path);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

function explainFailure(compiler: string, error: unknown): string {
  const { code, syscall, stderr } = error as NodeJS.ErrnoException & { stderr?: string };
  const install = process.platform === "darwin" ? "xcode-select --install" : "apt install gcc libc6-dev";
  const remedy = `Install gcc or clang (\`${install}\`), or name one in CC.`;
  if (code === "ENOENT" && syscall?.startsWith("spawn")) return `There is no C compiler "${compiler}". ${remedy}`;
  if (stderr === undefined)
    return `They could not be stored or loaded (${errorMessage(error)}). Use a cache folder where programs can be written and run.`;
  const lines = stderr.trim().split("\n");
  const complaint = lines.find((line) => /error/i.test(line)) ?? (lines[0] || "it gave no reason");
  return `"${compiler}" could not build them (${complaint}). ${remedy}`;
}
