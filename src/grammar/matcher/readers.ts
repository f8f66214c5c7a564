import type { GrammarMatcher } from "@mlc-ai/web-xgrammar";

/** Forks never merge again, so a list of ambiguous strings would double their number with each item. */
const MAX_FORKS: number = 4;

interface Fork {
  readonly matcher: GrammarMatcher;
  readonly taken: number[];
}

/**
 * The matchers of one output. Where a token fits one case of the grammar as a stand-in and another as itself, the
 * matcher is forked for each reading, so that the model can still go either way.
 */
export class ForkingMatcher {
  readonly #newMatcher: () => Promise<GrammarMatcher>;
  #forks: Fork[];

  constructor(first: GrammarMatcher, newMatcher: () => Promise<GrammarMatcher>) {
    this.#forks = [{ matcher: first, taken: [] }];
    this.#newMatcher = newMatcher;
  }

  /** Takes one token, given as all its readings. False if the grammar allows none of them. */
  async take(readings: readonly number[]): Promise<boolean> {
    const fitting = this.#forks.map(({ matcher }) => readings.filter((reading) => fits(matcher, reading)));
    let spare = MAX_FORKS - fitting.filter((some) => some.length > 0).length;
    const next: Fork[] = [];
    for (const [at, reader] of this.#forks.entries()) {
      const [first, ...others] = fitting[at] ?? [];
      for (const reading of others) {
        if (spare-- > 0)
          next.push(acceptAll({ matcher: await this.#newMatcher(), taken: [] }, [...reader.taken, reading]));
      }
      if (first === undefined) reader.matcher.dispose();
      else next.push(acceptAll(reader, [first]));
    }
    this.#forks = next;
    return next.length > 0;
  }

  /** The union of all the matchers' masks. */
  async mask(): Promise<Uint32Array> {
    const masks: Uint32Array[] = [];
    for (const { matcher } of this.#forks) masks.push(new Uint32Array((await matcher.getNextTokenBitmask()).buffer));
    return masks.reduce((all, mask) => all.map((word, at) => word | (mask[at] ?? 0)));
  }

  /** The text that must come next, according to the first matcher. */
  forced(): string {
    return this.#forks[0]?.matcher.findJumpForwardString() ?? "";
  }

  close(): void {
    for (const { matcher } of this.#forks.splice(0)) matcher.dispose();
  }
}

function fits(matcher: GrammarMatcher, reading: number): boolean {
  const isTaken = matcher.acceptToken(reading);
  if (isTaken) matcher.rollBack(1);
  return isTaken;
}

function acceptAll(reader: Fork, readings: readonly number[]): Fork {
  for (const reading of readings) {
    if (!reader.matcher.acceptToken(reading)) throw new Error("xgrammar refused a token that it had taken before.");
    reader.taken.push(reading);
  }
  return reader;
}
