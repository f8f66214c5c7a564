/**
 * Corrects the shader with which onnxruntime 1.31 attends to a long prefill on WebGPU. It declares four sums inside its
 * loop over the keys, with no value. WGSL makes them zero on every pass, but over Vulkan, on lavapipe at least, that
 * happens only once. So each block of scores starts from the last block's weights, and the results are quietly wrong.
 *
 * No option selects another shader, and steps short enough to avoid it would slow every prefill. Its source is text in
 * the library, so the four lines get a value there, in this process's memory. The file is not changed.
 */
import { readFileSync } from "node:fs";
import { memoryAt } from "../c-api.ts";
import { loadLibrary } from "../native-library.ts";

const SUMS: readonly string[] = ["qk_1", "qk_2", "qk_3", "qk_4"];
/** Both have the same length. */
const faultyLine = (sum: string): string => `    var ${sum} : vec4<qk_precision>;`;
const correctLine = (sum: string): string => `  var ${sum} = vec4<qk_precision>();`;

const READ_ONLY_MAPPING: RegExp = /^(\w+)-(\w+) r--p .*\/libonnxruntime\.so\.1$/gm;
const PROT_READ: number = 1;
const PROT_WRITE: number = 2;

/** Call it once the library is loaded, and before any shader is compiled. Only Linux has WebGPU over Vulkan. */
export function correctAttentionShader(): void {
  if (process.platform !== "linux") return;
  const protect = loadLibrary("libc.so.6").func("mprotect", "int", ["void *", "size_t", "int"]);
  for (const [, start, end] of readFileSync("/proc/self/maps", "utf8").matchAll(READ_ONLY_MAPPING)) {
    const address = BigInt(`0x${start}`);
    const constants = Buffer.from(memoryAt(address, Number(BigInt(`0x${end}`) - address)));
    const sums = SUMS.filter((sum) => constants.includes(faultyLine(sum)));
    // Where the system forbids the change, the device's proof finds the fault and refuses the GPU.
    if (sums.length === 0 || protect(address, constants.length, PROT_READ | PROT_WRITE) !== 0) continue;
    for (const sum of sums) constants.write(correctLine(sum), constants.indexOf(faultyLine(sum)));
    protect(address, constants.length, PROT_READ);
  }
}
