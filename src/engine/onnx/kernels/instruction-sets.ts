import { existsSync, readFileSync } from "node:fs";

interface InstructionSet {
  /** As Linux names them in /proc/cpuinfo. */
  readonly features: readonly string[];
  readonly flags: readonly string[];
}

/** The quickest first. Flags are spelled out, so that what is built depends on the set alone, and not on the machine. */
export const INSTRUCTION_SETS = {
  avx512: {
    features: ["avx512f", "avx512bw", "avx512vl", "avx512_vnni"],
    flags: ["-DUSE_AVX512", "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni", "-mfma", "-mf16c"],
  },
  avx2: { features: ["avx2", "fma", "f16c"], flags: ["-DUSE_AVX2", "-mavx2", "-mfma", "-mf16c"] },
  neon: { features: ["asimddp"], flags: ["-DUSE_NEON", "-march=armv8.2-a+dotprod"] },
} as const satisfies Record<string, InstructionSet>;

export type InstructionSetName = keyof typeof INSTRUCTION_SETS;

const CPU_INFO: string = "/proc/cpuinfo";

/** Those that this processor has, the quickest first. */
export function supportedInstructionSets(features: readonly string[] = readFeatures()): InstructionSetName[] {
  const names = Object.keys(INSTRUCTION_SETS) as InstructionSetName[];
  return names.filter((name) => INSTRUCTION_SETS[name].features.every((feature) => features.includes(feature)));
}

function readFeatures(): readonly string[] {
  // All of Apple's own processors have dot products.
  if (process.platform === "darwin" && process.arch === "arm64") return INSTRUCTION_SETS.neon.features;
  if (!existsSync(CPU_INFO)) return [];
  return (
    readFileSync(CPU_INFO, "utf8")
      .match(/^(?:flags|Features)\s*:(.*)$/m)?.[1]
      ?.split(" ") ?? []
  );
}
