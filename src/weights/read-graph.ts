import { open, readFile, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { errorMessage } from "../errors.ts";
import { FINGERPRINT_KEY, isInPlace, readFingerprint } from "./convert/in-place.ts";
import { damagedModel } from "./errors.ts";
import { decodeOnnx, type OnnxGraph, type OnnxTensor } from "./onnx-proto.ts";

export interface GraphFile extends OnnxGraph {
  /** The whole file. Weights that lie in the graph are views of it. */
  readonly bytes: Uint8Array;
  /** It has been changed in memory, and is no longer what the file holds. */
  readonly isCorrected?: boolean;
}

/** Its weight files need not be there. */
export async function readGraphAlone(path: string): Promise<GraphFile> {
  const { model, bytes } = await readFile(path)
    .then((read) => ({ model: decodeOnnx(read), bytes: read }))
    .catch((error: unknown) => {
      throw damagedModel(path, `is not a readable ONNX graph (${errorMessage(error)})`);
    });
  if (model.graph === undefined) throw damagedModel(path, "holds no graph");
  return { ...model.graph, bytes };
}

/** Reads a graph, and checks that every weight file it names is there in full. */
export async function readGraph(path: string): Promise<GraphFile> {
  const graph = await readGraphAlone(path);
  for (const [location, neededBytes] of weightFileSizes(graph)) {
    const file = join(dirname(path), location);
    if (!Number.isSafeInteger(neededBytes))
      throw damagedModel(path, `places weights in ${location} at an offset or length that is no count of bytes`);
    const found = await stat(file).catch(() => undefined);
    if (!found?.isFile()) throw damagedModel(file, "is missing");
    if (found.size < neededBytes) throw damagedModel(file, `has ${found.size} of its ${neededBytes} bytes`);
  }
  for (const tensor of graph.initializers.filter(isInPlace)) await checkUnchanged(path, tensor);
  return graph;
}

async function checkUnchanged(graphPath: string, tensor: OnnxTensor): Promise<void> {
  const { location = "", offset = 0, length = 0, [FINGERPRINT_KEY]: fingerprint } = externalFields(tensor);
  const file = join(dirname(graphPath), location);
  if ((await readFingerprint(file, Number(offset), Number(length))) !== fingerprint)
    throw damagedModel(file, `has changed since it was converted: its ${tensor.name} is another`);
}

const parseByteCount = (text: string | number): number => (Number(text) >= 0 ? Number(text) : Number.NaN);

export const externalFields = (tensor: OnnxTensor): Record<string, string | undefined> =>
  Object.fromEntries(tensor.external.map(({ key, value }) => [key, value]));

/** A copy of a tensor's bytes, from the graph or its weight file. Undefined unless it has `length` of them. */
export async function readTensor(
  graphPath: string,
  tensor: OnnxTensor,
  length: number,
): Promise<ArrayBuffer | undefined> {
  const { location, offset = 0 } = externalFields(tensor);
  if (location === undefined) return tensor.raw?.length === length ? new Uint8Array(tensor.raw).buffer : undefined;
  const file = await open(join(dirname(graphPath), location));
  try {
    if ((await file.stat()).size < Number(offset) + length) return undefined;
    return (await file.read(new Uint8Array(length), 0, length, Number(offset))).buffer.buffer;
  } finally {
    await file.close();
  }
}

function weightFileSizes(graph: OnnxGraph): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const tensor of graph.initializers) {
    const { location, offset = 0, length = 0 } = externalFields(tensor);
    if (location !== undefined)
      sizes.set(location, Math.max(sizes.get(location) ?? 0, parseByteCount(offset) + parseByteCount(length)));
  }
  return sizes;
}
