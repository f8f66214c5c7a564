/** Packed attention on a GPU: one pool of blocks for all slots, and for each step the tables into it. */
import type { DeviceKind } from "../../../weights/choose-export.ts";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import type { Pointer } from "../c-api.ts";
import type { MemoryPlan } from "../memory-plan.ts";
import type { Session } from "../session.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";
import type { PackedAttention } from "./attention.ts";
import { BlockTable } from "./block-table.ts";
import { int32Feed, positionsOf, tokenFeed } from "./feeds.ts";
import type { AttentionLayer } from "./pack-graph.ts";
import { isRotatedApart, POSITIONS_INPUT, STARTS_INPUT, viewInputs } from "./paged-nodes.ts";

/** CUDA's kernel takes no smaller blocks. */
const blockTokensOn = (device: DeviceKind): number => (device === "cuda" ? 256 : 16);

export class PagedAttention implements PackedAttention {
  readonly #table: BlockTable;
  readonly #contextTokens: number;
  readonly #windows: readonly number[];
  readonly #takesPositions: boolean;
  readonly #pools: readonly { past: string; present: string; value: Pointer }[];

  constructor(session: Session, device: DeviceKind, layers: readonly AttentionLayer[], plan: MemoryPlan) {
    const blockTokens = blockTokensOn(device);
    const blocksPerSlot = Math.ceil(plan.contextTokens / blockTokens);
    this.#table = new BlockTable(plan.slots, blocksPerSlot, blockTokens);
    this.#contextTokens = plan.contextTokens;
    this.#windows = [...new Set(layers.map(({ windowTokens }) => windowTokens))];
    this.#takesPositions = layers.some(isRotatedApart);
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
    const tables = slices.map(({ slot, ids, pastTokens }) =>
      this.#table.forWriting(slot, pastTokens, pastTokens + ids.length),
    );
    const starts = [0];
    for (const { ids } of slices) starts.push((starts.at(-1) as number) + ids.length);
    return [
      int32Feed(STARTS_INPUT, starts),
      ...(this.#takesPositions ? [tokenFeed(POSITIONS_INPUT, ELEMENT.int64, positionsOf(slices))] : []),
      ...this.#windows.flatMap((windowTokens) => this.#viewFeeds(slices, tables, windowTokens, isRecorded)),
    ];
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    return this.#table.share(from, to, tokens);
  }

  /**
   * Leaving out the blocks behind a window saves gathering them. It also avoids a fault of onnxruntime 1.31's WebGPU
   * decode, which adds in unwritten memory, times zero, for each 64 positions that a window hides: sometimes NaN.
   */
  #viewFeeds(
    slices: readonly Slice[],
    tables: (readonly number[])[],
    windowTokens: number,
    isRecorded: boolean,
  ): Feed[] {
    const { blockTokens } = this.#table;
    const pasts = slices.map(({ pastTokens }) =>
      windowTokens === 0 || pastTokens < windowTokens
        ? pastTokens
        : windowTokens + ((pastTokens - windowTokens) % blockTokens),
    );
    const mostTokens = Math.min(windowTokens === 0 ? Infinity : windowTokens + blockTokens, this.#contextTokens);
    const longestTokens = isRecorded
      ? mostTokens
      : Math.max(...slices.map(({ ids }, at) => (pasts[at] as number) + ids.length));
    const width = Math.ceil(longestTokens / blockTokens);
    const blocks = new Int32Array(slices.length * width);
    for (const [at, { pastTokens }] of slices.entries())
      blocks.set(tables[at]?.slice((pastTokens - (pasts[at] as number)) / blockTokens) ?? [], at * width);
    const names = viewInputs(windowTokens);
    // With these bounds the kernel need not read the lengths back from the device.
    const bounds = [Math.max(...slices.map(({ ids }) => ids.length)), longestTokens];
    return [
      int32Feed(names.pasts, pasts),
      { name: names.blocks, element: ELEMENT.int32, shape: [slices.length, width], data: blocks },
      { ...int32Feed(names.bounds, bounds), staysOnHost: true },
    ];
  }
}
