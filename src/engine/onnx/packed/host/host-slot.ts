import type { Ort } from "../../c-api.ts";
import type { Session } from "../../session.ts";
import type { Slice } from "../../stepper.ts";
import type { AttentionLayer } from "../pack-graph.ts";
import type { PoolShape } from "../pool-shape.ts";
import { HostCache } from "./host-cache.ts";

/** Where a layer finds a slot's keys and values. */
export interface LayerCache {
  readonly cache: HostCache;
  /** How many positions before the window were freed. The window's offset in the cache is smaller by that much. */
  readonly droppedTokens: number;
}

/** A slot's cache on the CPU. Sliding-window layers store their remaining blocks contiguously. */
export class HostSlot {
  readonly #full: HostCache;
  readonly #windowed: HostCache;
  readonly #blockTokens: number;
  /** The place in the sequence of each block of `#windowed`. */
  #blocks: readonly number[] = [];
  #droppedTokens: number = 0;

  constructor(ort: Ort, session: Session, layers: readonly AttentionLayer[], shape: PoolShape) {
    const cacheFor = (isWindowed: boolean): HostCache => {
      const tensors = layers.flatMap(({ windowTokens, cache }) => (windowTokens > 0 === isWindowed ? cache : []));
      return new HostCache(ort, session, tensors, shape.contextTokens + shape.blockTokens);
    };
    this.#full = cacheFor(false);
    this.#windowed = cacheFor(true);
    this.#blockTokens = shape.blockTokens;
  }

  cacheFor({ windowTokens }: AttentionLayer): LayerCache {
    return windowTokens === 0
      ? { cache: this.#full, droppedTokens: 0 }
      : { cache: this.#windowed, droppedTokens: this.#droppedTokens };
  }

  /** Makes room for a step. */
  extend({ ids, pastTokens }: Slice): void {
    const totalTokens = pastTokens + ids.length;
    const blocks = this.#blocksBelow(pastTokens);
    const firstNew = Math.ceil(pastTokens / this.#blockTokens);
    this.#droppedTokens = (firstNew - blocks.length) * this.#blockTokens;
    for (let block = firstNew; block * this.#blockTokens < totalTokens; block += 1) blocks.push(block);
    this.#full.resize(totalTokens);
    this.#setBlocks(blocks);
  }

  keepWindowed(blocks: readonly number[]): void {
    const places = new Map(this.#blocks.map((block, place) => [block, place]));
    const size = this.#blockTokens;
    for (const [to, block] of blocks.entries()) {
      const from = places.get(block) as number;
      if (from !== to) this.#windowed.copyRows(this.#windowed, from * size, to * size, size);
    }
    this.#setBlocks(blocks);
  }

  /** `source` may be this slot. */
  copyPrefix(source: HostSlot, tokens: number): void {
    this.#full.resize(tokens);
    this.#setBlocks(source.#blocksBelow(tokens));
    if (source === this) return;
    this.#full.copyRows(source.#full, 0, 0, tokens);
    this.#windowed.copyRows(source.#windowed, 0, 0, this.#blocks.length * this.#blockTokens);
  }

  #blocksBelow(tokens: number): number[] {
    return this.#blocks.filter((block) => block * this.#blockTokens < tokens);
  }

  #setBlocks(blocks: readonly number[]): void {
    this.#blocks = blocks;
    this.#windowed.resize(blocks.length * this.#blockTokens);
  }
}
