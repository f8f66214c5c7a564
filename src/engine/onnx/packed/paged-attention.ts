/** Packed attention on a GPU: one pool of blocks for all slots, and for each step the tables into it. */
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import type { Pointer } from "../c-api.ts";
import type { Session } from "../session.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";
import type { PackedAttention } from "./attention.ts";
import { BlockTable } from "./block-table.ts";
import { int32Feed, tokenFeed, tokenPositions } from "./feeds.ts";
import type { AttentionLayer } from "./pack-graph.ts";
import { needsSeparateRope, POSITIONS_INPUT, STARTS_INPUT, viewInputs } from "./paged-nodes.ts";
import type { PoolShape } from "./pool-shape.ts";

export class PagedAttention implements PackedAttention {
  readonly #full: BlockTable;
  /** Undefined if no layer has a window. */
  readonly #windowed: BlockTable | undefined;
  readonly #contextTokens: number;
  readonly #windows: readonly number[];
  readonly #takesPositions: boolean;
  readonly #pools: readonly { past: string; present: string; value: Pointer }[];

  constructor(session: Session, layers: readonly AttentionLayer[], shape: PoolShape) {
    const { contextTokens, slots, blockTokens, fullBlocks, windowedBlocks, blocksPerWindow } = shape;
    this.#full = new BlockTable(slots, fullBlocks, blockTokens);
    this.#windowed = blocksPerWindow === 0 ? undefined : new BlockTable(slots, windowedBlocks, blockTokens);
    this.#contextTokens = contextTokens;
    this.#windows = [...new Set(layers.map(({ windowTokens }) => windowTokens))];
    this.#takesPositions = layers.some(needsSeparateRope);
    this.#pools = layers.flatMap(({ cache, windowTokens }) =>
      cache.map(({ past, present, heads, headSize, element }) => {
        const blocks = windowTokens === 0 ? fullBlocks : windowedBlocks;
        return { past, present, value: session.allocate([blocks, blockTokens, heads, headSize], element) };
      }),
    );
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
    const blocksIn = (table: BlockTable): (readonly number[])[] =>
      slices.map(({ slot, ids, pastTokens }) => table.forWriting(slot, pastTokens, pastTokens + ids.length));
    const full = blocksIn(this.#full);
    const windowed = this.#windowed === undefined ? [] : blocksIn(this.#windowed);
    const starts = [0];
    for (const { ids } of slices) starts.push((starts.at(-1) as number) + ids.length);
    return [
      int32Feed(STARTS_INPUT, starts),
      ...(this.#takesPositions ? [tokenFeed(POSITIONS_INPUT, ELEMENT.int64, tokenPositions(slices))] : []),
      ...this.#windows.flatMap((windowTokens) =>
        this.#viewFeeds(slices, windowTokens === 0 ? full : windowed, windowTokens, isRecorded),
      ),
    ];
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    const shared = this.#full.share(from, to, tokens);
    this.#windowed?.share(from, to, shared);
    return shared;
  }

  keepWindowed(slot: number, blocks: readonly number[]): void {
    this.#windowed?.keep(slot, blocks);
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
    const { blockTokens } = this.#full;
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
