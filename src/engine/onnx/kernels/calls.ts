/** Which nodes of a graph our kernels can compute. The kernels trust their settings, so every size is checked here. */
import { isAbsolute, join } from "node:path";
import { EMBEDDING_OP, EXPERTS_OP } from "../../../weights/convert/in-place.ts";
import { product } from "../../../weights/convert/safetensors.ts";
import { ELEMENT, type OnnxGraph, type OnnxNode, type OnnxTensor } from "../../../weights/onnx-proto.ts";
import { externalFields } from "../../../weights/read-graph.ts";
import type { Pointer } from "../c-api.ts";
import type { KernelCall } from "./operator.ts";
import { BLOCK_SIZE, FORMAT } from "./structs.ts";
import type { FileRegion, WeightFiles } from "./weight-files.ts";

/** The kernels keep a few rows, or a score for each expert, on a thread's stack. */
const MAX_WIDTH: number = 2 ** 15;
const ELEMENT_BYTES: Readonly<Record<number, number>> = {
  [ELEMENT.uint8]: 1,
  [ELEMENT.bfloat16]: 2,
  [ELEMENT.float32]: 4,
};

/** Touches the weights only when it is called. */
export type PlannedCall = (files: WeightFiles) => KernelCall;

/** A node's attributes and its inputs, by position. */
class NodeReader {
  /** False once anything asked for was not as expected. */
  isFit: boolean = true;
  readonly node: OnnxNode;
  readonly #tensors: ReadonlyMap<string, OnnxTensor>;
  readonly #folder: string;

  constructor(node: OnnxNode, tensors: ReadonlyMap<string, OnnxTensor>, folder: string) {
    this.node = node;
    this.#tensors = tensors;
    this.#folder = folder;
  }

  require(condition: boolean): void {
    this.isFit &&= condition;
  }

  number(name: string): number {
    const attribute = this.node.attributes.find((it) => it.name === name);
    return attribute?.i ?? attribute?.f ?? 0;
  }

  dims(position: number): readonly number[] {
    return this.#tensors.get(this.node.inputs[position] ?? "")?.dims ?? [];
  }

  /** A weight of `count` elements, in a file in the graph's folder. */
  region(position: number, element: number, count: number): FileRegion {
    const tensor = this.#tensors.get(this.node.inputs[position] ?? "");
    const { location = "", offset = "0" } = tensor === undefined ? {} : externalFields(tensor);
    const elementBytes = ELEMENT_BYTES[element] as number;
    this.require(tensor?.type === element && product(tensor.dims) === count && count > 0);
    this.require(location !== "" && !isAbsolute(location) && !location.split(/[/\\]/).includes(".."));
    this.require(Number(offset) >= 0 && (element !== ELEMENT.float32 || Number(offset) % elementBytes === 0));
    return { path: join(this.#folder, location), offset: Number(offset), bytes: count * elementBytes };
  }

  /** `positions` are those of its weights, its scales and its bias. */
  matrix(format: keyof typeof FORMAT, rows: number, columns: number, positions: readonly [number, number, number]) {
    this.require(columns % BLOCK_SIZE === 0 && columns <= MAX_WIDTH);
    const count = rows * columns;
    const weights = this.region(positions[0], ELEMENT.uint8, format === "int8" ? count : count / 2);
    const scales = this.region(positions[1], format === "mxfp4" ? ELEMENT.uint8 : ELEMENT.float32, count / BLOCK_SIZE);
    const bias = this.node.inputs[positions[2]] ? this.region(positions[2], ELEMENT.float32, rows) : undefined;
    return (files: WeightFiles): Record<string, number | Pointer> => ({
      format: FORMAT[format],
      rows,
      columns,
      weights: files.map(weights),
      scales: files.map(scales),
      bias: bias === undefined ? 0 : files.map(bias),
    });
  }
}

/** Only a product that onnxruntime, too, would compute on activations rounded to 8 bits. */
function planLinear(reader: NodeReader): PlannedCall {
  const [input = "", , , zeroPoints, groupIndices] = reader.node.inputs;
  const [rows, columns, bits] = [reader.number("N"), reader.number("K"), reader.number("bits")];
  reader.require(reader.number("accuracy_level") === 4 && reader.number("block_size") === BLOCK_SIZE);
  reader.require((bits === 4 || bits === 8) && !zeroPoints && !groupIndices && !reader.number("weight_prepacked"));
  const matrix = reader.matrix(bits === 4 ? "int4" : "int8", rows, columns, [1, 2, 5]);
  return (files) => ({
    kernel: "run_linear",
    settings: matrix(files),
    inputs: [input],
    inputWidth: columns,
    outputWidth: rows,
  });
}

function planExperts(reader: NodeReader): PlannedCall {
  const [count = 0, hidden = 0] = reader.dims(1);
  const inner = (reader.dims(3)[1] ?? 0) / 2;
  const active = reader.number("k");
  reader.require(Number.isInteger(active) && active >= 1 && active <= count && count <= MAX_WIDTH);
  const router = reader.region(1, ELEMENT.float32, count * hidden);
  const routerBias = reader.region(2, ELEMENT.float32, count);
  const up = reader.matrix("mxfp4", count * 2 * inner, hidden, [3, 4, 5]);
  const down = reader.matrix("mxfp4", count * hidden, inner, [6, 7, 8]);
  return (files) => ({
    kernel: "run_experts",
    settings: {
      count,
      active,
      alpha: reader.number("alpha"),
      limit: reader.number("limit"),
      router: files.map(router),
      routerBias: files.map(routerBias),
      up: up(files),
      down: down(files),
    },
    inputs: reader.node.inputs.slice(0, 1),
    inputWidth: hidden,
    outputWidth: hidden,
  });
}

function planEmbedding(reader: NodeReader): PlannedCall {
  const [rows = 0, columns = 0] = reader.dims(1);
  reader.require(columns > 0 && columns <= MAX_WIDTH);
  const table = reader.region(1, ELEMENT.bfloat16, rows * columns);
  return (files) => ({
    kernel: "run_embedding",
    settings: { file: files.descriptorFor(table), offset: table.offset, rows, columns },
    inputs: reader.node.inputs.slice(0, 1),
    inputWidth: 0,
    outputWidth: columns,
  });
}

const PLANNERS: ReadonlyMap<string, (reader: NodeReader) => PlannedCall> = new Map([
  ["MatMulNBits", planLinear],
  [EXPERTS_OP, planExperts],
  [EMBEDDING_OP, planEmbedding],
]);

/** For each node that a kernel can compute. `folder` has the graph's weight files. */
export function planCalls({ nodes, initializers }: OnnxGraph, folder: string): Map<OnnxNode, PlannedCall> {
  const tensors = new Map(initializers.map((tensor) => [tensor.name, tensor]));
  const calls = new Map<OnnxNode, PlannedCall>();
  for (const node of nodes) {
    const reader = new NodeReader(node, tensors, folder);
    const call = PLANNERS.get(node.op)?.(reader);
    if (call !== undefined && reader.isFit) calls.set(node, call);
  }
  return calls;
}
