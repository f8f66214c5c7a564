/**
 * Corrects the shader with which onnxruntime 1.31 attends to a long prefill on WebGPU. It declares four sums inside its
 * loop over the keys, with no value. WGSL makes them zero on every pass, but over Vulkan, on lavapipe at least, that
 * happens only once. So each block of scores starts from the last block's weights, and the results are quietly wrong.
 *
 * No option selects another shader, and steps short enough to avoid it would slow every prefill. Its source is text in
 * the library, so the four lines get a value there, in this process's memory. The file is not changed.
 */
import { readFileSync } from "node:fs";
import { errorMessage } from "../../../errors.ts";
import { memoryAt, type Pointer } from "../c-api.ts";
import { loadLibrary } from "../native-library.ts";
import { SetupNeeded } from "./device.ts";

const SUMS: readonly string[] = ["qk_1", "qk_2", "qk_3", "qk_4"];
/** Both have the same length. */
const faultyLine = (sum: string): string => `    var ${sum} : vec4<qk_precision>;`;
const correctLine = (sum: string): string => `  var ${sum} = vec4<qk_precision>();`;

/** The file counts as deleted if the package was installed again after it was loaded. */
const READ_ONLY_MAPPING: RegExp = /^(\w+)-(\w+) r--p .*\/libonnxruntime\.so\.1(?: \(deleted\))?$/gm;
const PROT_READ: number = 1;
const PROT_WRITE: number = 2;

/** Views of the library's constants, where they lie in this process. */
function findConstants(): { address: Pointer; bytes: Buffer }[] {
  const mappings = [...readFileSync("/proc/self/maps", "utf8").matchAll(READ_ONLY_MAPPING)];
  if (mappings.length === 0) throw new Error("/proc/self/maps does not list libonnxruntime.so.1");
  return mappings.map(([, start, end]) => {
    const address = BigInt(`0x${start}`);
    return { address, bytes: Buffer.from(memoryAt(address, Number(BigInt(`0x${end}`) - address))) };
  });
}

function replaceFaultyLines(): void {
  const protect = loadLibrary("libc.so.6").func("mprotect", "int", ["void *", "size_t", "int"]);
  for (const { address, bytes } of findConstants()) {
    const sums = SUMS.filter((sum) => bytes.includes(faultyLine(sum)));
    if (sums.length === 0) continue;
    if (protect(address, bytes.length, PROT_READ | PROT_WRITE) !== 0) throw new Error("mprotect was refused");
    for (const sum of sums) bytes.write(correctLine(sum), bytes.indexOf(faultyLine(sum)));
    protect(address, bytes.length, PROT_READ);
  }
}

/**
 * Call it once the library is loaded, and before any shader is compiled. Only Linux has WebGPU over Vulkan.
 * A failure refuses the GPU. Its proof would not: the verdict may be from a process in which the correction worked.
 */
export function correctAttentionShader(): void {
  if (process.platform !== "linux") return;
  try {
    replaceFaultyLines();
  } catch (error) {
    throw new SetupNeeded(
      `onnxruntime's attention on WebGPU has a fault that could not be corrected (${errorMessage(error)}).`,
      "Let this process read /proc/self/maps and call mprotect, or use another --device.",
    );
  }
}
