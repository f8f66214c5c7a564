import { posix } from "node:path";

const METADATA: RegExp = /^(?:(?:genai_|generation_|tokenizer_)?config\.json|tokenizer\.json|chat_template\.jinja)$/;
const OTHER_HARDWARE: RegExp = /(?:^|[/_-])(?:cuda|gpu|webgpu|dml|directml|qnn|npu|trt|tensorrt)(?:[/_.-]|$)/i;

/** Publishers name an export after its device and precision. Earlier rules count for more than all later ones. */
const PREFERENCES: readonly ((path: string) => boolean)[] = [
  (path) => !OTHER_HARDWARE.test(path),
  (path) => /cpu/i.test(path),
  (path) => /int4|_q4\./i.test(path),
  (path) => /q4f16/i.test(path),
  (path) => /acc-level-4/i.test(path),
  (path) => posix.basename(path) === "model.onnx",
];

/** The graph to run, among the relative paths of a repository or folder. */
export function chooseGraph(paths: readonly string[]): string | undefined {
  const score = (path: string): number => PREFERENCES.reduce((sum, prefers) => sum * 2 + Number(prefers(path)), 0);
  return paths
    .filter((path) => path.endsWith(".onnx"))
    .sort()
    .sort((a, b) => score(b) - score(a))[0];
}

/** The files that describe a graph: those beside it or in a folder above it, the nearest first. */
export function metadataOf(graph: string, paths: readonly string[]): string[] {
  const isAbove = (folder: string): boolean => folder === "." || graph.startsWith(`${folder}/`);
  return paths
    .filter((path) => METADATA.test(posix.basename(path)) && isAbove(posix.dirname(path)))
    .sort((a, b) => b.split("/").length - a.split("/").length);
}

/** A graph and the weight files named after it: `model.onnx.data`, `model.onnx_data_1`, `model.data`. */
export const partsOf = (graph: string, paths: readonly string[]): string[] =>
  paths.filter((path) => path.startsWith(graph) || path === graph.replace(/onnx$/, "data"));
