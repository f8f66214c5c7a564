import { open, stat } from "node:fs/promises";
import { z } from "zod";
import { errorMessage } from "../../errors.ts";
import { damagedModel } from "../errors.ts";
import { widenHalves } from "../float16.ts";

/** The format's own limit. */
const MAX_HEADER_BYTES: number = 1e8;
const count = z.int().min(0);
const ENTRY = z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) });

export const FLOAT_DTYPES: readonly string[] = ["F32", "F16", "BF16"];
const DTYPE_BYTES: Readonly<Record<string, number>> = { F32: 4, F16: 2, BF16: 2, U8: 1 };

/** Where a tensor lies. Nothing of it is in memory. */
export interface StoredTensor {
  readonly name: string;
  readonly path: string;
  readonly dtype: string;
  readonly shape: readonly number[];
  readonly offset: number;
}

export const product = (sizes: readonly number[]): number => sizes.reduce((total, size) => total * size, 1);

export const storedBytes = ({ dtype, shape }: StoredTensor): number => product(shape) * (DTYPE_BYTES[dtype] as number);

/** A safetensors file is the length of its header as eight bytes, that JSON header, and then the data. */
export async function listTensors(path: string): Promise<Map<string, StoredTensor>> {
  const { size } = await stat(path).catch(() => Promise.reject(damagedModel(path, "is missing")));
  let entries: Record<string, z.infer<typeof ENTRY>>;
  let dataStart: number;
  try {
    dataStart = 8 + Number(new DataView(await readRange(path, 0, Math.min(size, 8))).getBigUint64(0, true));
    if (dataStart > Math.min(size, MAX_HEADER_BYTES))
      throw new Error("it is another kind of file, a Git LFS pointer, or cut short");
    const { __metadata__, ...header } = JSON.parse(Buffer.from(await readRange(path, 8, dataStart - 8)).toString());
    entries = z.record(z.string(), ENTRY).parse(header);
  } catch (error) {
    const reason = errorMessage(error instanceof z.ZodError ? z.prettifyError(error) : error);
    throw damagedModel(path, `has no readable safetensors header (${reason})`);
  }
  const tensors = new Map<string, StoredTensor>();
  for (const [name, { dtype, shape, data_offsets }] of Object.entries(entries)) {
    const [start, end] = data_offsets;
    const elementBytes = DTYPE_BYTES[dtype];
    if (elementBytes === undefined ? end < start : end - start !== product(shape) * elementBytes)
      throw damagedModel(path, `gives ${end - start} bytes to ${name}, which is ${dtype} of shape [${shape}]`);
    if (dataStart + end > size)
      throw damagedModel(path, `is cut short: it ends at byte ${size}, before the end of ${name}`);
    tensors.set(name, { name, path, dtype, shape, offset: dataStart + start });
  }
  return tensors;
}

/** `first` and `length` count elements, and default to the whole tensor. */
export async function readBytes(
  { path, dtype, offset, shape }: StoredTensor,
  first: number = 0,
  length: number = product(shape) - first,
): Promise<Uint8Array> {
  const elementBytes = DTYPE_BYTES[dtype] as number;
  return new Uint8Array(await readRange(path, offset + first * elementBytes, length * elementBytes));
}

/** Refuses infinities and NaNs, which rounding would turn into plausible weights. */
export async function readFloats(tensor: StoredTensor, first?: number, length?: number): Promise<Float32Array> {
  const floats = widen(tensor.dtype, (await readBytes(tensor, first, length)).buffer);
  if (!areFinite(new Int32Array(floats.buffer))) throw notFinite(tensor);
  return floats;
}

export const notFinite = ({ path, name }: StoredTensor): Error =>
  damagedModel(path, `has a value in ${name} that is not a finite number`);

function widen(dtype: string, bytes: ArrayBufferLike): Float32Array {
  if (dtype === "F32") return new Float32Array(bytes);
  const halves = new Uint16Array(bytes);
  if (dtype === "F16") return widenHalves(halves);
  // A bfloat16 is the top half of a float32.
  const words = new Int32Array(halves.length);
  for (let at = 0; at < words.length; at += 1) words[at] = (halves[at] as number) << 16;
  return new Float32Array(words.buffer);
}

function areFinite(words: Int32Array): boolean {
  for (let at = 0; at < words.length; at += 1) if (((words[at] as number) & 0x7f800000) === 0x7f800000) return false;
  return true;
}

export async function readRange(path: string, position: number, length: number): Promise<ArrayBuffer> {
  const bytes = new Uint8Array(length);
  const file = await open(path);
  try {
    for (let filled = 0; filled < length; ) {
      const { bytesRead } = await file.read(bytes, filled, Math.min(length - filled, 2 ** 30), position + filled);
      if (bytesRead === 0) throw damagedModel(path, "was cut short while it was read");
      filled += bytesRead;
    }
  } finally {
    await file.close();
  }
  return bytes.buffer;
}
