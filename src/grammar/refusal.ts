import { RuntimeError } from "../errors.ts";

/** Why a body rule cannot be enforced, before it is known which request field holds that rule. */
export class RuleError extends Error {
  readonly remedy: string;

  constructor(reason: string, remedy: string = "Remove it, and check that condition in your own code.") {
    super(reason);
    this.remedy = remedy;
  }
}

export const SIMPLIFY: string = "Simplify it, or lower its limits.";

export class TooLarge extends RuleError {
  constructor() {
    super("it needs too large a grammar", SIMPLIFY);
  }
}

/** Runs `work`, and prefixes the message of a schema or grammar error with `subject`. */
export function inContext<T>(subject: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    throw new RuleError(`${subject}: ${error.message}`, error.remedy);
  }
}

export function reportAs<T>(param: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    const problem = `${param} cannot be enforced: ${error.message}.`;
    throw new RuntimeError({ code: "invalid_value", param, problem, remedy: error.remedy });
  }
}

/** Translation runs on the event loop and can be exponential, so a round's grammar has a limit on steps. */
export class Budget {
  #stepsLeft: number = 2_000_000;

  spend(steps: number): void {
    this.#stepsLeft -= steps;
    if (this.#stepsLeft < 0) throw new TooLarge();
  }

  /** For text whose length the request chooses, such as a name that is written again in each case. */
  spendOn(text: string): void {
    this.spend(text.length >> 3);
  }
}
