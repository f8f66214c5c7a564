import type { Ort, Pointer } from "../../c-api.ts";
import type { Session } from "../../session.ts";
import type { PackedAttention } from "../attention.ts";
import type { AttentionLayer } from "../pack-graph.ts";
import type { PoolShape } from "../pool-shape.ts";
import { HostSlot } from "./host-slot.ts";

/** The cache of both attentions on the CPU: our kernel's and onnxruntime's. It lies outside the graph, so nothing is bound. */
export abstract class HostSlots implements Omit<PackedAttention, "begin"> {
  #slots: readonly HostSlot[] = [];

  newBinding(session: Session): Pointer {
    return session.newBinding();
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    this.slotAt(to).copyPrefix(this.slotAt(from), tokens);
    return tokens;
  }

  keepWindowed(slot: number, blocks: readonly number[]): void {
    this.slotAt(slot).keepWindowed(blocks);
  }

  protected createSlots(ort: Ort, session: Session, layers: readonly AttentionLayer[], shape: PoolShape): void {
    this.#slots = Array.from({ length: shape.slots }, () => new HostSlot(ort, session, layers, shape));
  }

  protected emptySlots(): void {
    for (const slot of this.#slots) slot.copyPrefix(slot, 0);
  }

  protected slotAt(index: number): HostSlot {
    return this.#slots[index] as HostSlot;
  }
}
