import { writeSync } from "node:fs";
import { open, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { EXTERNAL_LOCATION, type OnnxTensor } from "../onnx-proto.ts";
import { asBytes, GraphBuilder } from "./graph-builder.ts";
import { FINGERPRINT_KEY, readFingerprint } from "./in-place.ts";
import type { Band, Matrix } from "./matrix.ts";
import { readExponents } from "./mxfp4.ts";
import { type StoredTensor, storedBytes } from "./safetensors.ts";

export const GRAPH_FILE: string = "model.onnx";
const DATA_FILE: string = `${GRAPH_FILE}.data`;
/** Weights start on such a boundary, which suits every vector load. */
const ALIGNMENT_BYTES: number = 64;

/** A part of the weight file. */
export interface Region {
  readonly offset: number;
  readonly length: number;
}

/** Writes `values` at a distance in bytes from the start of a region. */
export type Put = (region: Region, at: number, values: ArrayBufferView) => void;

/**
 * Lays out a graph and its weight file without reading a weight. So the size is known, and every tensor has been
 * checked, before the first byte is written.
 */
export class GraphWriter extends GraphBuilder {
  dataBytes: number = 0;
  readonly #jobs: { matrix: Matrix; store: (band: Band, put: Put) => void }[] = [];
  readonly #inPlace: { stored: StoredTensor; fingerprint: { value: string }; isScales: boolean }[] = [];
  #weightBytes: number = 0;

  reserve(length: number): Region {
    const offset = Math.ceil(this.dataBytes / ALIGNMENT_BYTES) * ALIGNMENT_BYTES;
    this.dataBytes = offset + length;
    this.#weightBytes += length;
    return { offset, length };
  }

  /** Several weights may name one region. */
  weight(name: string, type: number, dims: readonly number[], region: Region): string {
    this.#addExternal(name, type, dims, { location: DATA_FILE, ...region });
    return name;
  }

  /** A weight that stays in the checkpoint. The graph's folder needs a link to each of `checkpointFiles`. */
  weightInPlace(stored: StoredTensor, type: number, { isScales = false } = {}): string {
    const place = { location: basename(stored.path), offset: stored.offset, length: storedBytes(stored) };
    const fingerprint = { key: FINGERPRINT_KEY, value: "" };
    this.#addExternal(stored.name, type, stored.shape, place).external.push(fingerprint);
    this.#inPlace.push({ stored, fingerprint, isScales });
    return stored.name;
  }

  get checkpointFiles(): string[] {
    return [...new Set(this.#inPlace.map(({ stored }) => stored.path))];
  }

  /** `write` will give `store` each band of the matrix, in order. */
  fill(matrix: Matrix, store: (band: Band, put: Put) => void): void {
    this.#jobs.push({ matrix, store });
  }

  async write(folder: string, onBytes?: (doneBytes: number, totalBytes: number) => void): Promise<void> {
    const data = await open(join(folder, DATA_FILE), "w");
    let doneBytes = 0;
    // Synchronous, because a transposed band is thousands of short writes.
    const put: Put = ({ offset }, at, values) => {
      const bytes = asBytes(values);
      for (let written = 0; written < bytes.length; )
        written += writeSync(data.fd, bytes, written, bytes.length - written, offset + at + written);
      doneBytes += bytes.length;
    };
    try {
      for (const { matrix, store } of this.#jobs) {
        for await (const band of matrix.bands()) {
          store(band, put);
          onBytes?.(doneBytes, this.#weightBytes);
        }
      }
      await data.sync();
    } finally {
      await data.close();
    }
    for (const { stored, fingerprint, isScales } of this.#inPlace) {
      if (isScales) await readExponents(stored);
      fingerprint.value = await readFingerprint(stored.path, stored.offset, storedBytes(stored));
    }
    await writeFile(join(folder, GRAPH_FILE), this.encode(), { flush: true });
  }

  #addExternal(name: string, type: number, dims: readonly number[], place: object): OnnxTensor {
    const external = Object.entries(place).map(([key, value]) => ({ key, value: String(value) }));
    const tensor = { name, type, dims: [...dims], external, location: EXTERNAL_LOCATION };
    this.graph.initializers.push(tensor);
    return tensor;
  }
}
