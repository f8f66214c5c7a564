import { ATTRIBUTE, ELEMENT, type OnnxAttribute } from "../../../../weights/onnx-proto.ts";
import type { Ort, Pointer } from "../../c-api.ts";
import { ATTENTION } from "../../plain/attention-inputs.ts";
import { integer } from "../graph-editor.ts";
import type { AttentionLayer } from "../pack-graph.ts";

export const INPUTS: number = Object.keys(ATTENTION).length;
export const OUTPUTS: number = 3;

/** `OrtOpAttrType`, whose numbers differ from those in ONNX files. */
const OP_ATTRIBUTE = { int: 1, float: 3 } as const;

/** onnxruntime's own attention for one layer, outside the graph. Both need releasing. */
export function createKernels(ort: Ort, info: Pointer, layer: AttentionLayer): { plain: Pointer; folded: Pointer } {
  const { heads, cacheHeads, attributes, hasSinks, cache } = layer;
  const create = (queryHeads: number, others: readonly OnnxAttribute[]): Pointer => {
    const all = [integer("num_heads", queryHeads), integer("kv_num_heads", cacheHeads), ...others].map(
      ({ name, type, i = 0, f = 0 }) =>
        type === ATTRIBUTE.float
          ? ort.create("CreateOpAttr", name, Float32Array.of(f), 1, OP_ATTRIBUTE.float)
          : ort.create("CreateOpAttr", name, BigInt64Array.of(BigInt(i)), 1, OP_ATTRIBUTE.int),
    );
    const types = [
      ["T", "T_CACHE", "T_KV_SCALE", "M"],
      [cache[0].element, cache[0].element, ELEMENT.float32, ELEMENT.int32],
      4,
    ];
    try {
      return ort.create(
        "CreateOp",
        info,
        "GroupQueryAttention",
        "com.microsoft",
        1,
        ...types,
        all,
        all.length,
        INPUTS,
        OUTPUTS,
      );
    } finally {
      for (const attribute of all) ort.release("OpAttr", attribute);
    }
  };
  // With folding, the bias applies the window and the sinks. A smooth softmax is one with a sink of 0.
  const unwindowed = attributes.filter(({ name }) => name !== "local_window_size");
  return {
    plain: create(heads, attributes),
    folded: create(cacheHeads, [...unwindowed, integer("smooth_softmax", Number(hasSinks))]),
  };
}
