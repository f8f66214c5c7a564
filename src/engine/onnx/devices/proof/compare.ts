/** Runs cases on a GPU and on the CPU. Calls block. */
import { errorMessage } from "../../../../errors.ts";
import type { DeviceKind } from "../../../../weights/choose-export.ts";
import { tensorValue } from "../../../../weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import { copyAsFloats, relativeGap } from "../../sampling/logits.ts";
import { Session } from "../../session.ts";
import { ATTENTION_CASES } from "./attention-cases.ts";
import { type Case, CaseGraph, STEPS } from "./case-graph.ts";
import { WEIGHT_CASES } from "./weight-cases.ts";

/** Of the result's range. Float16, and activations of 8 bits, stay well within it. */
const TOLERANCE: number = 0.02;
/** Some WebGPU adapters have no float16. They run float32 graphs, and refuse others at load. */
const LACKS_HALVES: RegExp = /requires f16/;

export const CASES: readonly Case[] = [...WEIGHT_CASES, ...ATTENTION_CASES];

/** Returns the result of each step. */
function runCase({ width, build }: Case, device: DeviceKind, float: number): Float32Array[] {
  const graph = new CaseGraph(device, float);
  const output = build(graph);
  graph.graph.outputs.push(tensorValue(output, float, [1, "tokens", width]));
  const session = new Session({ graph: graph.encode(), device, threads: 1, capture: false });
  try {
    const binding = session.newBinding();
    for (const { past, present, shape } of graph.caches) {
      const cache = session.allocate(shape, float);
      session.bind(binding, "Input", past, cache);
      session.bind(binding, "Output", present, cache);
    }
    return STEPS.map((step) => {
      const data = graph.asFloats(new Float32Array(step.tokens * width));
      for (const input of graph.inputsAt(step)) session.bindHost(binding, "Input", input);
      session.bindHost(binding, "Output", { name: output, element: float, shape: [1, step.tokens, width], data });
      session.run(binding);
      return copyAsFloats(data);
    });
  } finally {
    session.close();
  }
}

/** The largest difference from the CPU in float32, as a share of a step's range. NaN if the GPU gave one. */
export function measureGap(tried: Case, device: DeviceKind, float: number): number {
  const expected = runCase(tried, "cpu", ELEMENT.float32);
  const actual = runCase(tried, device, float);
  return Math.max(...expected.map((result, step) => relativeGap(result, actual[step] as Float32Array)));
}

function differs(tried: Case, device: DeviceKind, float: number): boolean {
  try {
    return !(measureGap(tried, device, float) < TOLERANCE);
  } catch (error) {
    if (LACKS_HALVES.test(errorMessage(error))) return false;
    throw new Error(`${tried.name} failed: ${errorMessage(error)}`);
  }
}

/** Names the cases that the GPU gets wrong. CUDA runs gpt-oss in float16, and WebGPU in float32 too. */
export function findWrongCases(device: DeviceKind, cases: readonly Case[] = CASES): string[] {
  const isWrong = (tried: Case): boolean =>
    differs(tried, device, ELEMENT.float16) ||
    (device === "webgpu" && !tried.isFloat16Only && differs(tried, device, ELEMENT.float32));
  return cases.filter(isWrong).map(({ name }) => name);
}
