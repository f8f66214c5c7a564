import { ELEMENT } from "../../../weights/onnx-proto.ts";
import { bytesPerElement } from "../session.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";

export const int32Feed = (name: string, values: readonly number[]): Feed => ({
  name,
  element: ELEMENT.int32,
  shape: [values.length],
  data: Int32Array.from(values),
});

/** One value for each token of the row. Ours fit in 32 bits, so an int64 is its low word followed by a zero. */
export function tokenFeed(name: string, element: number, values: readonly number[]): Feed {
  const stride = bytesPerElement(element) / 4;
  const data = new Int32Array(values.length * stride);
  for (const [at, value] of values.entries()) data[at * stride] = value;
  return { name, element, shape: [1, values.length], data };
}

export const tokenPositions = (slices: readonly Slice[]): number[] =>
  slices.flatMap(({ ids, pastTokens }) => ids.map((_, at) => pastTokens + at));

/** The indices, among the packed tokens, of those that need logits. */
export function logitRowIndices(slices: readonly Slice[]): number[] {
  let end = 0;
  return slices.flatMap(({ ids, rows }) => {
    end += ids.length;
    return Array.from({ length: rows }, (_, at) => end - rows + at);
  });
}
