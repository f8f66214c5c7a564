import { type FileHandle, mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { EXTERNAL_LOCATION } from "../onnx-proto.ts";
import { bytesOf, GraphBuilder } from "./graph-builder.ts";

/** Weights start on such a boundary, which suits every vector load. */
const ALIGNMENT_BYTES: number = 64;

/** Builds a graph while its weights stream to a file beside it. */
export class GraphWriter extends GraphBuilder {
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
    await writeFile(`${path}.part`, writer.encode());
    await rename(`${path}.data.part`, `${path}.data`);
    await rename(`${path}.part`, path);
  }

  private constructor(data: FileHandle, dataName: string) {
    super();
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
}
