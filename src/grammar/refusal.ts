import { RuntimeError } from "../errors.ts";

/** A keyword of a JSON Schema. `path` is a JSON Pointer to the schema that has it. */
export interface KeywordPlace {
  readonly keyword: string;
  readonly path: string;
}

/** Why a body rule cannot be enforced, before it is known which request field holds that rule. */
export class RuleError extends Error {
  readonly remedy: string;
  /** The keywords without which the schema would not have this error, if they are known. */
  readonly culprits: readonly KeywordPlace[];

  constructor(
    reason: string,
    remedy: string = "Remove it, and check that condition in your own code.",
    culprits: readonly KeywordPlace[] = [],
  ) {
    super(reason);
    this.remedy = remedy;
    this.culprits = culprits;
  }
}

export const SIMPLIFY: string = "Simplify it, or lower its limits.";

export class TooLarge extends RuleError {
  constructor() {
    super("it needs too large a grammar", SIMPLIFY);
  }
}

/** Runs `work`, and prefixes the message of a schema or grammar error with `subject`. */
export function inContext<T>(subject: string, work: () => T, culprits: readonly KeywordPlace[] = []): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    throw new RuleError(
      `${subject}: ${error.message}`,
      error.remedy,
      error.culprits.length > 0 ? error.culprits : culprits,
    );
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

export const cannotEnforce = (why: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    problem: `The schemas and grammars of this request cannot be enforced: ${why}.`,
    remedy: "Use fewer or simpler ones.",
  });

export const MAX_STEPS: number = 2_000_000;

/** Translation can be exponential, so a round's grammar has a limit on steps. */
export class Budget {
  spentSteps: number = 0;

  spend(steps: number): void {
    this.spentSteps += steps;
    if (this.spentSteps > MAX_STEPS) throw new TooLarge();
  }

  /** For text whose length the request chooses, such as a name that is written again in each case. */
  spendOn(text: string): void {
    this.spend(text.length >> 3);
  }
}
