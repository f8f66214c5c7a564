/** The real library, which needs no GPU to be loaded. The correction lasts for the process, so it comes last. */
import { readFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { memoryAt, Ort } from "../../src/engine/onnx/c-api.ts";
import { correctAttentionShader } from "../../src/engine/onnx/devices/attention-shader.ts";
import { loadLibrary } from "../../src/engine/onnx/native-library.ts";

vi.mock("../../src/engine/onnx/native-library.ts", { spy: true });

const FAULTY = [1, 2, 3, 4].map((sum) => `r--p var qk_${sum} : vec4<qk_precision>;`);
const CORRECT = [1, 2, 3, 4].map((sum) => `r--p var qk_${sum} = vec4<qk_precision>();`);

/** The sums' declarations in the library's memory, each after its mapping's permissions. */
function readDeclarations() {
  const mappings = readFileSync("/proc/self/maps", "utf8").matchAll(/^(\w+)-(\w+) (r.-p) .*libonnxruntime\.so/gm);
  return [...mappings].flatMap(([, start, end, permissions]) => {
    const [from, to] = [BigInt(`0x${start}`), BigInt(`0x${end}`)];
    const text = Buffer.from(memoryAt(from, Number(to - from))).toString("latin1");
    return (text.match(/var qk_\d [^;]*;/g) ?? []).map((line) => `${permissions} ${line}`);
  });
}

const refusal = (reason) =>
  expect.objectContaining({ code: "device_unavailable", message: expect.stringContaining(reason) });

describe.runIf(process.platform === "linux" && process.arch === "x64")("WebGPU's attention shader", () => {
  test("refuses the GPU if the library is not found in memory", () => {
    expect(correctAttentionShader).toThrow(refusal("does not list libonnxruntime.so.1"));
  });

  test("refuses the GPU if the system forbids the change", () => {
    new Ort();
    vi.mocked(loadLibrary).mockReturnValueOnce({ func: () => () => -1 });
    expect(correctAttentionShader).toThrow(refusal("mprotect was refused"));
    expect(readDeclarations()).toEqual(FAULTY);
  });

  test("has its four sums corrected, and is read-only again, however often it is asked for", () => {
    new Ort();
    correctAttentionShader();
    correctAttentionShader();
    expect(readDeclarations()).toEqual(CORRECT);
  });
});
