import { ATTRIBUTE, encodeOnnx, type OnnxAttribute, type OnnxGraph, type OnnxValue } from "../onnx-proto.ts";

/** A number is an integer, unless it is wrapped as a float. */
type Attribute = number | string | { float: number };

export const tensorValue = (name: string, element: number, dims: readonly (number | string)[]): OnnxValue => ({
  name,
  type: {
    tensor: { element, shape: { dims: dims.map((it) => (typeof it === "string" ? { symbol: it } : { size: it })) } },
  },
});

export const asBytes = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/** Builds a graph in memory. */
export class GraphBuilder {
  readonly graph: OnnxGraph = { name: "graph", nodes: [], initializers: [], inputs: [], outputs: [] };

  /** Kept inside the graph, where shape inference can read it. */
  constant(type: number, dims: readonly number[], values: ArrayBufferView): string {
    const name = `constant.${this.graph.initializers.length}`;
    this.graph.initializers.push({ name, type, dims: [...dims], raw: asBytes(values), external: [] });
    return name;
  }

  /** Adds a node, and returns its first output. `op` may be `com.microsoft:Name`. */
  node(
    op: string,
    inputs: readonly string[],
    attributes: Record<string, Attribute> = {},
    outputs?: readonly string[],
  ): string {
    const [type = op, domain] = op.split(":").reverse();
    const name = `${type}.${this.graph.nodes.length}`;
    this.graph.nodes.push({
      name,
      op: type,
      domain,
      inputs: [...inputs],
      outputs: [...(outputs ?? [name])],
      attributes: Object.entries(attributes).map(toAttribute),
    });
    return outputs?.[0] ?? name;
  }

  encode(): Uint8Array {
    return encodeOnnx({
      irVersion: 10,
      opsets: [{ version: 21 }, { domain: "com.microsoft", version: 1 }],
      graph: this.graph,
    });
  }
}

function toAttribute([name, value]: [string, Attribute]): OnnxAttribute {
  if (typeof value === "number") return { name, type: ATTRIBUTE.int, i: value };
  if (typeof value === "string") return { name, type: ATTRIBUTE.text, s: Buffer.from(value) };
  return { name, type: ATTRIBUTE.float, f: value.float };
}
