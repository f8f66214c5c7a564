import type { Channel } from "../../harmony/message.ts";
import type { Choice } from "./choice.ts";
import type { ForcingCause } from "./forced-answer.ts";
import type { RoundOutput } from "./round-output.ts";

/** Decides, token by token, whether a round must be stopped before the model has come to its answer. */
export class Interrupter {
  /** Why the round was interrupted, if it was. */
  cause: ForcingCause | undefined;
  readonly #choice: Choice;
  readonly #output: RoundOutput;
  /** The request demands a call of this round. */
  readonly #mustCall: boolean;

  constructor(choice: Choice, output: RoundOutput, mustCall: boolean) {
    this.#choice = choice;
    this.#output = output;
    this.#mustCall = mustCall;
  }

  shouldInterrupt(channel: Channel): boolean {
    const { call } = this.#output;
    // Such a call ends the round as well as an answer would, and the client may have half of it already.
    if (call !== undefined && (this.#mustCall || this.#output.isCallForClient)) return false;
    this.cause = this.#findCause(channel);
    return this.cause !== undefined;
  }

  #findCause(channel: Channel): ForcingCause | undefined {
    if (this.#choice.spareTokens <= 0) return "context_full";
    if (channel !== "analysis") return undefined;
    if (this.#choice.reasoningTokensLeft <= 0) return "reasoning_budget";
    return this.#output.isLooping ? "repeated_reasoning" : undefined;
  }
}
