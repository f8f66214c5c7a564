/**
 * Decides which cache blocks sliding-window layers keep. A step reads only the window before its first token, so
 * earlier blocks are needed only to rewind. They stay while there is room. After that, a slot keeps the windows before
 * its rewind points and checkpoints, and can rewind only to those positions.
 */
import type { Slice } from "../stepper.ts";
import type { PackedAttention } from "./attention.ts";
import { type PoolShape, REWIND_MARGIN_TOKENS, WINDOWS_PER_CHECKPOINT } from "./pool-shape.ts";

export type WindowStore = Pick<PackedAttention, "keepWindowed" | "copyPrefix">;

interface Sequence {
  readonly slot: number;
  /** Block indices within the sequence, in ascending order. */
  blocks: readonly number[];
  /** Where its last step began. A step that failed is tried again from there. */
  stepStart: number;
  rewindPoints: readonly number[];
}

/** What a slot keeps besides its last step's window. Each level is applied to all slots before the next one. */
const EVICTION_LEVELS = [
  { keepsCheckpoints: true, keepsRewindPoints: true },
  { keepsCheckpoints: false, keepsRewindPoints: true },
  { keepsCheckpoints: false, keepsRewindPoints: false },
] as const;

export class KeptWindows {
  readonly #shape: PoolShape;
  readonly #store: WindowStore;
  readonly #sequences: readonly Sequence[];

  constructor(shape: PoolShape, store: WindowStore) {
    this.#shape = shape;
    this.#store = store;
    this.#sequences = Array.from({ length: shape.slots }, (_, slot) => ({
      slot,
      blocks: [],
      stepStart: 0,
      rewindPoints: [],
    }));
  }

  /** The latest position, up to `tokens`, at which the slot can resume. It can also resume at that block's start. */
  resumableTokens(slot: number, tokens: number): number {
    const { blockTokens, blocksPerWindow } = this.#shape;
    const { blocks } = this.#sequences[slot] as Sequence;
    const wanted = this.#countBelow(blocks, tokens);
    for (let last = wanted - 1; last >= 0; last -= 1) {
      const block = blocks[last] as number;
      const position = Math.min((block + 1) * blockTokens, tokens);
      const first = Math.max(Math.floor(position / blockTokens) - blocksPerWindow, 0);
      if (blocks[last - (block - first)] === first) return position;
    }
    return 0;
  }

  /** Before a step: makes room for the blocks that it will write. */
  begin(slices: readonly Slice[]): void {
    const { blockTokens } = this.#shape;
    for (const { slot, pastTokens, rewindPoints = [] } of slices) {
      if (this.resumableTokens(slot, pastTokens) < pastTokens)
        throw new Error(`A step would go on from position ${pastTokens}, whose window is no longer cached.`);
      const sequence = this.#sequences[slot] as Sequence;
      sequence.stepStart = pastTokens;
      sequence.rewindPoints = rewindPoints;
      this.#keep(sequence, this.#below(sequence, pastTokens));
    }
    const added = slices.map(({ ids, pastTokens }) => {
      const first = Math.ceil(pastTokens / blockTokens);
      const end = Math.ceil((pastTokens + ids.length) / blockTokens);
      return Array.from({ length: end - first }, (_, at) => first + at);
    });
    this.#makeRoom(() => added.flat().length);
    for (const [at, { slot }] of slices.entries()) {
      const sequence = this.#sequences[slot] as Sequence;
      sequence.blocks = sequence.blocks.concat(added[at] as number[]);
    }
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    const source = this.#sequences[from] as Sequence;
    const target = this.#sequences[to] as Sequence;
    const resumable = this.resumableTokens(from, tokens);
    if (from !== to) {
      this.copyPrefix(to, to, 0);
      this.#makeRoom(() => this.#countBelow(source.blocks, resumable), { sequence: source, position: resumable });
    }
    const copied = this.#store.copyPrefix(from, to, resumable);
    target.blocks = this.#below(source, copied);
    target.stepStart = copied;
    target.rewindPoints = source.rewindPoints;
    return copied;
  }

  /** Evicts first from the slot with the most blocks. The window before `spared` is never evicted. */
  #makeRoom(neededBlocks: () => number, spared?: { sequence: Sequence; position: number }): void {
    const fits = (): boolean =>
      this.#sequences.reduce((sum, { blocks }) => sum + blocks.length, neededBlocks()) <= this.#shape.windowedBlocks;
    if (fits()) return;
    for (const { keepsCheckpoints, keepsRewindPoints } of EVICTION_LEVELS) {
      for (const sequence of this.#sequences.toSorted((a, b) => b.blocks.length - a.blocks.length)) {
        const positions = [
          ...(keepsRewindPoints ? sequence.rewindPoints : []),
          ...(spared?.sequence === sequence ? [spared.position] : []),
        ];
        const isKept = (block: number): boolean =>
          block >= this.#firstBlockBefore(sequence.stepStart) ||
          positions.some((position) => this.#leadsUpTo(block, position)) ||
          (keepsCheckpoints && this.#leadsUpToCheckpoint(block));
        this.#keep(sequence, sequence.blocks.filter(isKept));
        if (fits()) return;
      }
    }
    throw new Error("The step is larger than the cache of the sliding windows.");
  }

  #keep(sequence: Sequence, blocks: readonly number[]): void {
    if (blocks.length === sequence.blocks.length) return;
    sequence.blocks = blocks;
    this.#store.keepWindowed(sequence.slot, blocks);
  }

  #firstBlockBefore(position: number): number {
    return Math.floor(position / this.#shape.blockTokens) - this.#shape.blocksPerWindow;
  }

  #leadsUpTo(block: number, position: number): boolean {
    return (
      block >= this.#firstBlockBefore(position - REWIND_MARGIN_TOKENS) && block * this.#shape.blockTokens < position
    );
  }

  #leadsUpToCheckpoint(block: number): boolean {
    const window = Math.floor(block / this.#shape.blocksPerWindow);
    return (window + 1) % WINDOWS_PER_CHECKPOINT === 0;
  }

  /** How many of the blocks hold any of the first `tokens`. */
  #countBelow(blocks: readonly number[], tokens: number): number {
    return blocks.findLastIndex((block) => block * this.#shape.blockTokens < tokens) + 1;
  }

  #below({ blocks }: Sequence, tokens: number): readonly number[] {
    return blocks.slice(0, this.#countBelow(blocks, tokens));
  }
}
