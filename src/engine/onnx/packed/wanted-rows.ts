import { tensorValue } from "../../../weights/convert/graph-builder.ts";
import { ELEMENT, type SealedNode } from "../../../weights/onnx-proto.ts";
import { type GraphEditor, integer, Unpackable } from "./graph-editor.ts";

/** The input that lists which of the packed tokens need logits. */
export const ROWS_INPUT: string = "logit_rows";

/** How exports pick the last position before the head. */
const PICKING: readonly string[] = ["Gather", "Slice", "Unsqueeze"];

/** Positions are independent after the last attention, so the nodes after it compute only those that need logits. */
export function keepWantedRows(editor: GraphEditor, last: SealedNode | undefined): void {
  let head = editor.findProducer("logits");
  while (head !== undefined && !head.op.startsWith("MatMul")) head = editor.findProducer(head.inputs[0]);
  if (head === undefined) throw new Unpackable("its output head is not a matrix product");
  for (let node = editor.findProducer(head.inputs[0]); node !== undefined && PICKING.includes(node.op); ) {
    head.inputs[0] = node.inputs[0] as string;
    node = editor.findProducer(head.inputs[0]);
  }

  editor.input(tensorValue(ROWS_INPUT, ELEMENT.int32, ["rows"]));
  const before = editor.findAncestors(last?.outputs ?? head.inputs.slice(0, 1));
  // Exports list their nodes in the order of computation.
  const perToken = new Set<string>(["input_ids"]);
  for (const { inputs, outputs } of editor.graph.nodes.filter((node) => before.has(node)))
    if (inputs.some((name) => perToken.has(name))) for (const name of outputs.filter(Boolean)) perToken.add(name);

  const picked = new Map<string, string>();
  for (const node of editor.graph.nodes.filter((other) => !before.has(other))) {
    node.inputs = node.inputs.map((name) => {
      if (perToken.has(name) && !picked.has(name))
        picked.set(name, editor.add("Gather", [name, ROWS_INPUT], [integer("axis", 1)]));
      return picked.get(name) ?? name;
    });
  }
}
