import { openAsBlob } from "node:fs";
import { z } from "zod";
import { messageOf } from "../../errors.ts";
import { damagedModel, unsupportedModel } from "../errors.ts";
import { widenHalves } from "../float16.ts";
import { ELEMENT } from "../onnx-proto.ts";

const ENTRY = z.object({ dtype: z.string(), shape: z.array(z.int()), data_offsets: z.tuple([z.int(), z.int()]) });
const ELEMENTS: Record<string, number> = { F32: ELEMENT.float32, F16: ELEMENT.float16, BF16: ELEMENT.bfloat16 };

export interface StoredTensor {
  readonly element: number;
  readonly shape: readonly number[];
  /** Not in memory until it is read. */
  readonly data: Blob;
}

/** A safetensors file is the length of its header as eight bytes, that JSON header, and then the data. */
export async function listTensors(path: string): Promise<Map<string, StoredTensor>> {
  const file = await openAsBlob(path);
  let entries: Record<string, z.infer<typeof ENTRY>>;
  let dataStart: number;
  try {
    dataStart = 8 + Number(new DataView(await file.slice(0, 8).arrayBuffer()).getBigUint64(0, true));
    const { __metadata__, ...header } = JSON.parse(await file.slice(8, dataStart).text());
    entries = z.record(z.string(), ENTRY).parse(header);
  } catch (error) {
    throw damagedModel(path, `has no readable safetensors header (${messageOf(error)})`);
  }
  return new Map(
    Object.entries(entries).map(([name, { dtype, shape, data_offsets }]) => {
      const element = ELEMENTS[dtype];
      if (element === undefined) throw unsupportedModel(`its tensor ${name} is stored as ${dtype}`);
      return [name, { element, shape, data: file.slice(dataStart + data_offsets[0], dataStart + data_offsets[1]) }];
    }),
  );
}

export async function floatsOf({ element, data }: StoredTensor): Promise<Float32Array> {
  const bytes = await data.arrayBuffer();
  if (element === ELEMENT.float32) return new Float32Array(bytes);
  const halves = new Uint16Array(bytes);
  if (element === ELEMENT.float16) return widenHalves(halves);
  // A bfloat16 is the top half of a float32.
  const words = new Uint32Array(halves);
  for (let index = 0; index < words.length; index += 1) words[index] = (words[index] as number) << 16;
  return new Float32Array(words.buffer);
}
