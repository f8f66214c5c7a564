import { realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { decodeMessage, encodeMessage, type SealedModel } from "../../../weights/onnx-proto.ts";

/**
 * Resolves symbolic links to weight files, and returns the folder that their paths are then relative to. In the hub's
 * cache, a graph and its weights link into one other folder. onnxruntime follows those links only for a graph file.
 */
export function followWeightLinks({ graph }: Pick<SealedModel, "graph">, graphPath: string): string {
  const [folder, realFolder] = [realpathSync(dirname(graphPath)), dirname(realpathSync(graphPath))];
  if (folder === realFolder) return folder;
  const tensors = graph.initializers.map((bytes) => decodeMessage("Tensor", bytes));
  const locations = tensors.flatMap(({ external }) => external.filter(({ key }) => key === "location"));
  for (const location of locations) location.value = relative(realFolder, realpathSync(join(folder, location.value)));
  if (locations.some(({ value }) => value.startsWith(".."))) return folder;
  for (const [at, tensor] of tensors.entries())
    if (tensor.external.length > 0) graph.initializers[at] = encodeMessage("Tensor", tensor);
  return realFolder;
}
