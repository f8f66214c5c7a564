import {
  ATTRIBUTE,
  decodeMessage,
  encodeMessage,
  type OnnxAttribute,
  type OnnxTensor,
  type OnnxValue,
  type SealedModel,
  type SealedNode,
} from "../../../weights/onnx-proto.ts";

/** Why a graph has to run as it was exported. */
export class Unpackable extends Error {}

export const integer = (name: string, i: number): OnnxAttribute => ({ name, type: ATTRIBUTE.int, i });

export const decodeAttributes = (node: SealedNode): OnnxAttribute[] =>
  node.attributes.map((bytes) => decodeMessage("Attribute", bytes));

/** Changes a graph in memory. What it does not touch keeps its bytes, and weights stay in their files. */
export class GraphEditor {
  readonly model: SealedModel;
  readonly graph: SealedModel["graph"];
  #names: number = 0;

  constructor(bytes: Uint8Array) {
    this.model = decodeMessage("SealedModel", bytes);
    this.graph = this.model.graph;
    // A subgraph reads values that its node does not list.
    const nested = this.graph.nodes.find((node) => decodeAttributes(node).some(({ type }) => type === ATTRIBUTE.graph));
    if (nested !== undefined) throw new Unpackable(`it has an ${nested.op} with a graph of its own`);
  }

  newName(): string {
    this.#names += 1;
    return `packed/${this.#names}`;
  }

  /** Returns the node's first output. `op` may be `domain:Name`. onnxruntime sorts the nodes. */
  add(
    op: string,
    inputs: readonly string[],
    attributes: readonly OnnxAttribute[] = [],
    outputs: readonly string[] = [this.newName()],
  ): string {
    const [type = op, domain] = op.split(":").reverse();
    this.graph.nodes.push({
      ...{ name: this.newName(), op: type, domain, inputs: [...inputs], outputs: [...outputs] },
      attributes: attributes.map((attribute) => encodeMessage("Attribute", attribute)),
    });
    return outputs[0] as string;
  }

  constant(tensor: Pick<OnnxTensor, "type" | "dims" | "raw">): string {
    const name = this.newName();
    this.graph.initializers.push(encodeMessage("Tensor", { ...tensor, name, external: [] }));
    return name;
  }

  /** Adds an input, unless the graph has it already. */
  input(value: OnnxValue): void {
    if (this.graph.inputs.every(({ name }) => name !== value.name)) this.graph.inputs.push(value);
  }

  remove(node: SealedNode): void {
    this.graph.nodes = this.graph.nodes.filter((other) => other !== node);
  }

  findProducer(value: string | undefined): SealedNode | undefined {
    return value ? this.graph.nodes.find(({ outputs }) => outputs.includes(value)) : undefined;
  }

  /** All the nodes that `values` depend on. */
  findAncestors(values: readonly string[]): Set<SealedNode> {
    const producers = new Map(this.graph.nodes.flatMap((node) => node.outputs.map((value) => [value, node] as const)));
    producers.delete("");
    const found = new Set<SealedNode | undefined>(values.map((value) => producers.get(value)));
    for (const node of found) for (const input of node?.inputs ?? []) found.add(producers.get(input));
    found.delete(undefined);
    return found as Set<SealedNode>;
  }

  /** Drops the nodes and inputs that no output depends on. */
  prune(): void {
    const { graph } = this;
    const needed = this.findAncestors(graph.outputs.map(({ name }) => name));
    graph.nodes = graph.nodes.filter((node) => needed.has(node));
    const read = new Set(graph.nodes.flatMap(({ inputs }) => inputs));
    graph.inputs = graph.inputs.filter(({ name }) => read.has(name));
  }

  encode(): Uint8Array {
    return encodeMessage("SealedModel", this.model);
  }
}
