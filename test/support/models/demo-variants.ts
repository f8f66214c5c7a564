import { tensorValue } from "../../../src/weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../src/weights/onnx-proto.ts";

export const attention = (graph) => graph.nodes.filter((node) => node.op === "GroupQueryAttention");

/** The ways in which published exports differ from demo's. */
export const VARIANTS = {
  "as shipped": () => {},
  "with a sliding-window cache": (graph) => {
    for (const node of attention(graph).filter((_, layer) => layer % 2 === 0))
      node.attributes.push({ name: "sliding_window_cache", type: 2, i: 1 });
  },
  "with logits for every position": (graph) => {
    const [gather, , head] = graph.nodes.filter((node) => node.name.includes("lm_head"));
    head.inputs[0] = gather.inputs[0];
    graph.outputs[0] = tensorValue("logits", ELEMENT.float32, ["batch_size", "sequence_length", 1536]);
  },
  "with position_ids, int32 ids and num_logits_to_keep": (graph) => {
    graph.inputs[0].type.tensor.element = ELEMENT.int32;
    graph.inputs.push(
      tensorValue("position_ids", ELEMENT.int64, ["batch_size", "sequence_length"]),
      tensorValue("num_logits_to_keep", ELEMENT.int64, []),
    );
    for (const node of attention(graph)) node.inputs[9] = "position_ids";
  },
};
