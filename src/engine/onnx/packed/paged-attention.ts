/** Packed attention on a GPU: onnxruntime's PagedAttention, over one pool of blocks for all slots. */
import type { DeviceKind } from "../../../weights/choose-export.ts";
import { bytesOf, tensorValue } from "../../../weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import type { Pointer } from "../c-api.ts";
import type { MemoryPlan } from "../memory-plan.ts";
import type { Session } from "../session.ts";
import type { Slice } from "../stepper.ts";
import type { Feed, PackedAttention } from "./attention.ts";
import { BlockTable } from "./block-table.ts";
import { integer } from "./graph-editor.ts";
import type { Attend, AttentionLayer } from "./pack-graph.ts";

/** CUDA's kernel takes no smaller blocks. */
const blockTokensOn = (device: DeviceKind): number => (device === "cuda" ? 256 : 16);

const [STARTS, PASTS, BLOCKS, BOUNDS] = ["slice_starts", "slice_pasts", "slice_blocks", "slice_bounds"] as const;

export const attendPaged: Attend = (editor, { packed, cosines, sines, sinks }, layer, index) => {
  const { graph } = editor;
  const { heads, cacheHeads, headSize, attributes, cache } = layer;
  if (index === 0) {
    graph.inputs.push(
      tensorValue(STARTS, ELEMENT.int32, ["starts"]),
      tensorValue(PASTS, ELEMENT.int32, ["slices"]),
      tensorValue(BLOCKS, ELEMENT.int32, ["slices", "blocks"]),
      tensorValue(BOUNDS, ELEMENT.int32, [2]),
    );
  }
  const shape = ["pool", "block", cacheHeads, headSize];
  graph.inputs.push(...cache.map(({ past, element }) => tensorValue(past, element, shape)));
  graph.outputs.push(...cache.map(({ present, element }) => tensorValue(present, element, shape)));
  const firstAxis = editor.constant({ type: ELEMENT.int64, dims: [1], raw: bytesOf(BigInt64Array.of(0n)) });
  const rows = editor.add("Squeeze", [packed, firstAxis]);
  const pasts = cache.map(({ past }) => past);
  const result = editor.add(
    "com.microsoft:PagedAttention",
    [rows, "", "", ...pasts, STARTS, PASTS, BLOCKS, cosines, sines, "", sinks, "", "", "", "", BOUNDS],
    [integer("num_heads", heads), integer("kv_num_heads", cacheHeads), ...attributes],
    [editor.newName(), ...cache.map(({ present }) => present)],
  );
  return editor.add("Unsqueeze", [result, firstAxis]);
};

export class PagedAttention implements PackedAttention {
  readonly #table: BlockTable;
  readonly #contextTokens: number;
  readonly #pools: readonly { past: string; present: string; value: Pointer }[];

  constructor(session: Session, device: DeviceKind, layers: readonly AttentionLayer[], plan: MemoryPlan) {
    const blockTokens = blockTokensOn(device);
    const blocksPerSlot = Math.ceil(plan.contextTokens / blockTokens);
    this.#table = new BlockTable(plan.slots, blocksPerSlot, blockTokens);
    this.#contextTokens = plan.contextTokens;
    this.#pools = layers
      .flatMap(({ cache }) => cache)
      .map(({ past, present, heads, headSize, element }) => {
        const value = session.allocate([plan.slots * blocksPerSlot, blockTokens, heads, headSize], element);
        return { past, present, value };
      });
  }

  newBinding(session: Session): Pointer {
    const binding = session.newBinding();
    for (const { past, present, value } of this.#pools) {
      session.bind(binding, "Input", past, value);
      session.bind(binding, "Output", present, value);
    }
    return binding;
  }

  begin(slices: readonly Slice[], isRecorded: boolean): Feed[] {
    const totals = slices.map(({ ids, pastTokens }) => pastTokens + ids.length);
    const longestTokens = isRecorded ? this.#contextTokens : Math.max(...totals);
    const width = Math.ceil(longestTokens / this.#table.blockTokens);
    const [starts, blocks] = [new Int32Array(slices.length + 1), new Int32Array(slices.length * width)];
    for (const [at, { slot, ids, pastTokens }] of slices.entries()) {
      starts[at + 1] = (starts[at] as number) + ids.length;
      blocks.set(this.#table.forWriting(slot, pastTokens, pastTokens + ids.length), at * width);
    }
    const feed = (name: string, data: Int32Array, shape: number[] = [data.length]): Feed => ({
      ...{ name, data, shape },
      element: ELEMENT.int32,
    });
    return [
      feed(STARTS, starts),
      feed(
        PASTS,
        Int32Array.from(slices, ({ pastTokens }) => pastTokens),
      ),
      feed(BLOCKS, blocks, [slices.length, width]),
      // With these bounds the kernel need not read the lengths back from the device.
      {
        ...feed(BOUNDS, Int32Array.of(Math.max(...slices.map(({ ids }) => ids.length)), longestTokens)),
        staysOnHost: true,
      },
    ];
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    return this.#table.share(from, to, tokens);
  }
}
