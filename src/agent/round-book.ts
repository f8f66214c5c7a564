import type { Demand } from "../usage/limits.ts";
import type { Meter, Tab } from "../usage/meter.ts";
import type { RoundFacts, RoundHeading } from "../usage/round-entry.ts";
import type { Round } from "./events.ts";

/** How many tokens a round may generate, and whether its key's budget is what limits them. */
export interface Grant {
  readonly maxTokens: number;
  readonly wasRationed: boolean;
}

/** One run's rounds, kept in step with the ledger. A round stays open there until the tool that it called is done. */
export class RoundBook {
  readonly rounds: Round[] = [];
  readonly #meter: Meter;
  readonly #heading: Omit<RoundHeading, "round" | "choice">;
  readonly #firstRound: 0 | 1;
  #open: { readonly tab: Tab; readonly choice: number | undefined; round?: Round } | undefined;

  /** Round 0 is a call that the client has approved. It comes before any generation, and has no tokens. */
  constructor(meter: Meter, heading: Omit<RoundHeading, "round" | "choice">, firstRound: 0 | 1) {
    this.#firstRound = firstRound;
    this.#meter = meter;
    this.#heading = heading;
  }

  /** Opens the next round, unless it is open already. Undefined if cancelled. */
  async open(
    { choice, countsIfLost }: Pick<RoundHeading, "choice" | "countsIfLost">,
    demand: Omit<Demand, "isFirst">,
    isCancelled: () => boolean,
  ): Promise<Grant | undefined> {
    if (this.#open === undefined) {
      const heading = { ...this.#heading, round: this.#firstRound + this.rounds.length, choice, countsIfLost };
      const tab = await this.#meter.open(heading, { ...demand, isFirst: this.rounds.length === 0 }, isCancelled);
      this.#open = tab && { tab, choice };
    }
    const maxTokens = this.#open?.tab.outputTokens;
    return maxTokens === undefined ? undefined : { maxTokens, wasRationed: maxTokens < demand.maxOutputTokens };
  }

  /** Progress that cannot be recorded does not stop a round: its entry, which is tried until it is written, has it all. */
  async follow(facts: () => RoundFacts | undefined): Promise<void> {
    await this.#open?.tab.follow(facts).catch(() => undefined);
  }

  /** Lists the open round. */
  list(facts: RoundFacts): Round {
    const open = this.#open;
    if (open === undefined) throw new Error("No round is open.");
    open.round = { ...facts, choice: open.choice, costPicoUsd: open.tab.costOf(facts) };
    this.rounds.push(open.round);
    return open.round;
  }

  /** Changes the listed round, while it is still open. */
  amend(change: Partial<RoundFacts>): void {
    this.list({ ...(this.rounds.pop() as Round), ...change });
  }

  /** Makes the listed round durable, with its call, while it stays open. */
  async awaitTool(): Promise<void> {
    const round = this.#open?.round;
    await this.#open?.tab.follow(() => round && { ...round, toolCalls: 1 });
  }

  /** Enters the open round, if there is one. One that was never listed cost nothing, and gets no entry. */
  async close(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.tab.close(open.round);
  }
}
