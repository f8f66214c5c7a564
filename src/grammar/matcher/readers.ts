import type { GrammarMatcher } from "@mlc-ai/web-xgrammar";

/** Forks never merge again, so a list of ambiguous strings would double their number with each item. */
const MAX_READERS: number = 4;

interface Reader {
  readonly matcher: GrammarMatcher;
  readonly taken: number[];
}

/**
 * The matchers of one output. Where a token fits one case of the grammar as a stand-in and another as itself, the
 * matcher is forked for each reading, so that the model can still go either way.
 */
export class Readers {
  readonly #newMatcher: () => Promise<GrammarMatcher>;
  #readers: Reader[];

  constructor(first: GrammarMatcher, newMatcher: () => Promise<GrammarMatcher>) {
    this.#readers = [{ matcher: first, taken: [] }];
    this.#newMatcher = newMatcher;
  }

  /** Takes one token, given as all its readings. False if the grammar allows none of them. */
  async take(readings: readonly number[]): Promise<boolean> {
    const fitting = this.#readers.map(({ matcher }) => readings.filter((reading) => fits(matcher, reading)));
    let spare = MAX_READERS - fitting.filter((some) => some.length > 0).length;
    const next: Reader[] = [];
    for (const [at, reader] of this.#readers.entries()) {
      const [first, ...others] = fitting[at] ?? [];
      for (const reading of others) {
        if (spare-- > 0) next.push(read({ matcher: await this.#newMatcher(), taken: [] }, [...reader.taken, reading]));
      }
      if (first === undefined) reader.matcher.dispose();
      else next.push(read(reader, [first]));
    }
    this.#readers = next;
    return next.length > 0;
  }

  /** The union of all the matchers' masks. */
  async mask(): Promise<Uint32Array> {
    const masks: Uint32Array[] = [];
    for (const { matcher } of this.#readers) masks.push(new Uint32Array((await matcher.getNextTokenBitmask()).buffer));
    return masks.reduce((all, mask) => all.map((word, at) => word | (mask[at] ?? 0)));
  }

  /** The text that must come next, according to the first matcher. */
  forced(): string {
    return this.#readers[0]?.matcher.findJumpForwardString() ?? "";
  }

  close(): void {
    for (const { matcher } of this.#readers.splice(0)) matcher.dispose();
  }
}

function fits(matcher: GrammarMatcher, reading: number): boolean {
  const isTaken = matcher.acceptToken(reading);
  if (isTaken) matcher.rollBack(1);
  return isTaken;
}

function read(reader: Reader, readings: readonly number[]): Reader {
  for (const reading of readings) {
    if (!reader.matcher.acceptToken(reading)) throw new Error("xgrammar refused a token that it had taken before.");
    reader.taken.push(reading);
  }
  return reader;
}
