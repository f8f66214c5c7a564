import { type FileHandle, mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { ATTRIBUTE, EXTERNAL_LOCATION, encodeOnnx, type OnnxGraph, type OnnxValue } from "../onnx-proto.ts";

const CONTRIB: string = "com.microsoft";
/** Weights start on such a boundary, which suits every vector load. */
const ALIGNMENT_BYTES: number = 64;

/** An attribute: an integer, unless it is wrapped as a float. */
type Attributes = Record<string, number | { float: number }>;

export const tensorValue = (name: string, element: number, dims: readonly (number | string)[]): OnnxValue => ({
  name,
  type: {
    tensor: { element, shape: { dims: dims.map((it) => (typeof it === "string" ? { symbol: it } : { size: it })) } },
  },
});

/** Builds a graph while its weights stream to a file beside it. */
export class GraphWriter {
  readonly graph: OnnxGraph = { name: "decoder", nodes: [], initializers: [], inputs: [], outputs: [] };
  readonly #data: FileHandle;
  readonly #dataName: string;
  #dataBytes: number = 0;

  /** The graph file appears last, so its presence means that the export is whole. */
  static async write(path: string, build: (writer: GraphWriter) => Promise<void>): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    await rm(path, { force: true });
    const data = await open(`${path}.data.part`, "w");
    const writer = new GraphWriter(data, `${basename(path)}.data`);
    await build(writer).finally(() => data.close());
    const opsets = [{ version: 21 }, { domain: CONTRIB, version: 1 }];
    await writeFile(`${path}.part`, encodeOnnx({ irVersion: 10, opsets, graph: writer.graph }));
    await rename(`${path}.data.part`, `${path}.data`);
    await rename(`${path}.part`, path);
  }

  private constructor(data: FileHandle, dataName: string) {
    this.#data = data;
    this.#dataName = dataName;
  }

  async weight(name: string, type: number, dims: readonly number[], values: ArrayBufferView): Promise<string> {
    const padding = new Uint8Array(-this.#dataBytes & (ALIGNMENT_BYTES - 1));
    await this.#data.appendFile(padding);
    await this.#data.appendFile(bytesOf(values));
    const offset = this.#dataBytes + padding.length;
    this.#dataBytes = offset + values.byteLength;
    const place = { location: this.#dataName, offset, length: values.byteLength };
    const external = Object.entries(place).map(([key, value]) => ({ key, value: String(value) }));
    this.graph.initializers.push({ name, type, dims: [...dims], external, location: EXTERNAL_LOCATION });
    return name;
  }

  /** Kept inside the graph, where shape inference can read it. */
  constant(type: number, dims: readonly number[], values: ArrayBufferView): string {
    const name = `constant.${this.graph.initializers.length}`;
    this.graph.initializers.push({ name, type, dims: [...dims], raw: bytesOf(values), external: [] });
    return name;
  }

  /** Adds a node, and returns its first output. `op` may be `com.microsoft:Name`. */
  node(op: string, inputs: readonly string[], attributes: Attributes = {}, outputs?: readonly string[]): string {
    const [type = op, domain] = op.split(":").reverse();
    const name = `${type}.${this.graph.nodes.length}`;
    this.graph.nodes.push({
      name,
      op: type,
      domain,
      inputs: [...inputs],
      outputs: [...(outputs ?? [name])],
      attributes: Object.entries(attributes).map(([key, value]) =>
        typeof value === "number"
          ? { name: key, type: ATTRIBUTE.int, i: value }
          : { name: key, type: ATTRIBUTE.float, f: value.float },
      ),
    });
    return outputs?.[0] ?? name;
  }
}

const bytesOf = (view: ArrayBufferView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
