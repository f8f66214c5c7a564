import { posix } from "node:path";

const METADATA: RegExp = /^(?:(?:genai_|generation_|tokenizer_)?config\.json|tokenizer\.json|chat_template\.jinja)$/;
const HARDWARE: RegExp = /(?<=^|[/_-])(?:cpu|cuda|gpu|webgpu|dml|directml|qnn|npu|trt|tensorrt)(?=[/_.-]|$)/gi;

/** In order of preference. */
export const DEVICE_KINDS = ["cuda", "webgpu", "cpu"] as const;
export type DeviceKind = (typeof DEVICE_KINDS)[number];

/** Publishers name an export after its device and precision. Each criterion outweighs all the later ones. */
function rankCriteria(path: string, device: DeviceKind): boolean[] {
  const named = path.toLowerCase().match(HARDWARE) ?? ([] as string[]);
  return [
    named.includes(device),
    named.includes("gpu") && device !== "cpu",
    named.length === 0,
    (device === "cpu" ? /int4|_q4\./i : /int4|q4f16/i).test(path),
    /q4/i.test(path),
    (device === "cpu" ? /acc-level-4/i : /fp16/i).test(path),
    posix.basename(path) === "model.onnx",
  ];
}

/** The graph to run, among the relative paths of a repository or folder. */
export function chooseGraph(paths: readonly string[], device: DeviceKind): string | undefined {
  const score = (path: string): number => rankCriteria(path, device).reduce((sum, merit) => sum * 2 + Number(merit), 0);
  return paths
    .filter((path) => path.endsWith(".onnx"))
    .sort()
    .sort((a, b) => score(b) - score(a))[0];
}

/** The files that describe a graph: those beside it or in a folder above it, the nearest first. */
export function findMetadataFiles(graph: string, paths: readonly string[]): string[] {
  const isAbove = (folder: string): boolean => folder === "." || graph.startsWith(`${folder}/`);
  return paths
    .filter((path) => METADATA.test(posix.basename(path)) && isAbove(posix.dirname(path)))
    .sort((a, b) => b.split("/").length - a.split("/").length);
}

/** A graph and the weight files named after it: `model.onnx.data`, `model.onnx_data_1`, `model.data`. */
export const findGraphFiles = (graph: string, paths: readonly string[]): string[] =>
  paths.filter((path) => path.startsWith(graph) || path === graph.replace(/onnx$/, "data"));
