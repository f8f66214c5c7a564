import { setTimeout } from "node:timers/promises";
import type { EntryContent } from "../store/entry.ts";
import type { Key } from "../store/keys.ts";
import type { Ledger } from "../store/ledger.ts";
import type { KeyUsageQuery, Spending } from "../store/rounds.ts";
import type { Price } from "./cost.ts";
import { findRoom, maxSpending, type OutputRoom, type RoundDemand } from "./limits.ts";

const FIRST_STEP_TOKENS: number = 256;
/** A step takes at most this share of what is free, so that many runs can share the end of a budget. */
const STEPS_IN_FREE: number = 64;
const POLL_MS: number = 40;
/** How long a run that has begun waits for what other rounds have reserved. */
export const LONGEST_WAIT_MS: number = 600_000;

/** Polls, since the other rounds may be in another process. The jitter keeps two rounds from colliding repeatedly. */
export const waitForOtherRounds = (): Promise<void> => setTimeout(POLL_MS * (0.5 + Math.random()));

/** How much output to have reserved next. Steps double, so that a long round needs few writes. */
export function nextReservation(usedTokens: number, room: OutputRoom, demand: RoundDemand): number {
  const mostTokens = Math.min(demand.maxOutputTokens, room.unspentTokens);
  if (demand.isUnstreamed || room.freeTokens === Infinity) return mostTokens;
  const share = Math.ceil((room.freeTokens - usedTokens) / STEPS_IN_FREE);
  const step = Math.min(Math.max(FIRST_STEP_TOKENS, usedTokens), share);
  return Math.min(usedTokens + Math.max(step, 1), mostTokens);
}

export interface HoldTerms {
  readonly ledger: Ledger;
  readonly key: Key;
  readonly query: KeyUsageQuery;
  readonly demand: RoundDemand;
  readonly price: Price | undefined;
  readonly signal: AbortSignal;
}

/** The part of a key's budget that one round has reserved. It grows in steps, ahead of the round's output. */
export class BudgetHold {
  reservedTokens: number;
  readonly #terms: HoldTerms;
  #room: OutputRoom;

  constructor(terms: HoldTerms, room: OutputRoom, reservedTokens: number) {
    this.#terms = terms;
    this.#room = room;
    this.reservedTokens = Math.min(reservedTokens, room.freeTokens);
  }

  /** Reserves more than `usedTokens`, and saves `content` as the round's progress. False if the budget is spent. */
  async grow(usedTokens: number, content: EntryContent): Promise<boolean> {
    const { ledger, key, query, demand, price } = this.#terms;
    const used = maxSpending(demand, usedTokens, price);
    const deadlineMs = performance.now() + LONGEST_WAIT_MS;
    while (usedTokens < this.#room.unspentTokens) {
      const wantedTokens = nextReservation(usedTokens, this.#room, demand);
      const most = maxSpending(demand, wantedTokens, price);
      const promptTokens = demand.inputTokens + usedTokens;
      const others = await ledger.open({ content, isFirst: demand.isFirst, promptTokens, most, used }, query);
      if (others === undefined) throw new Error("The ledger gave no usage for a key that has a budget.");
      this.#room = findRoom(key, others, demand, price);
      if (usedTokens < this.#room.freeTokens) {
        this.reservedTokens = Math.min(wantedTokens, this.#room.freeTokens);
        return true;
      }
      // A round that waits counts as spent, or rounds that have all used their share would wait for each other.
      await ledger.pause(content, used);
      if (!(await this.#waitForRoom(usedTokens, used, deadlineMs))) break;
    }
    return false;
  }

  /** It only reads. If waiting rounds asked by reserving, each would keep finding another's reservation to wait for. */
  async #waitForRoom(usedTokens: number, used: Spending, deadlineMs: number): Promise<boolean> {
    const { ledger, key, query, demand, price, signal } = this.#terms;
    while (usedTokens < this.#room.unspentTokens && !signal.aborted && performance.now() < deadlineMs) {
      await waitForOtherRounds();
      const all = await ledger.standing(query);
      const spent = { tokens: all.spent.tokens - used.tokens, picoUsd: all.spent.picoUsd - used.picoUsd };
      this.#room = findRoom(key, { ...all, spent }, demand, price);
      if (usedTokens < this.#room.freeTokens) return true;
    }
    return false;
  }
}
