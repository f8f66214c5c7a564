/** Writes GGUF version 3: metadata, a table of tensors, and their aligned data. */
import { writeFile } from "node:fs/promises";
import { ENCODINGS } from "./encodings.ts";

const ALIGNMENT = 32;
const padding = (bytes) => Buffer.alloc((ALIGNMENT - (bytes % ALIGNMENT)) % ALIGNMENT);

const packed = (List, values) => Buffer.from(List.from(values).buffer);
const word = (value) => packed(Uint32Array, [value]);
const long = (value) => packed(BigUint64Array, [BigInt(value)]);
const text = (value) => Buffer.concat([long(Buffer.byteLength(value)), Buffer.from(value)]);

/** A metadata value is its type's number, and then its bytes. */
export const VALUE = {
  uint32: (value) => [word(4), word(value)],
  float32: (value) => [word(6), packed(Float32Array, [value])],
  boolean: (value) => [word(7), Buffer.of(Number(value))],
  string: (value) => [word(8), text(value)],
  int32s: (values) => [word(9), word(5), long(values.length), packed(Int32Array, values)],
  strings: (values) => [word(9), word(8), long(values.length), Buffer.concat(values.map(text))],
};

export const tensorBytes = ({ shape, type }) => (shape.reduce((all, size) => all * size) * ENCODINGS[type].bits) / 8;

/** A tensor is `{ name, shape, type, parts }`, outermost size first. `parts()` yields its values, whole blocks at a time. */
export async function writeGguf(path, { metadata, tensors }) {
  const entries = Object.entries(metadata);
  const header = [Buffer.from("GGUF"), word(3), long(tensors.length), long(entries.length)];
  for (const [key, value] of entries) header.push(text(key), ...value);
  let offset = 0;
  for (const tensor of tensors) {
    const { name, shape, type } = tensor;
    header.push(text(name), word(shape.length), ...shape.toReversed().map(long));
    header.push(word(ENCODINGS[type].id), long(offset));
    offset += tensorBytes(tensor) + padding(tensorBytes(tensor)).length;
  }
  async function* chunks() {
    const bytes = Buffer.concat(header);
    yield* [bytes, padding(bytes.length)];
    for (const tensor of tensors) {
      for await (const part of tensor.parts()) yield ENCODINGS[tensor.type].encode(part);
      yield padding(tensorBytes(tensor));
    }
  }
  await writeFile(path, chunks());
}
