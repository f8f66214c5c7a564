/** Drafts tokens for speculative decoding, from the format's fixed phrases (hints) and from earlier n-gram matches. */

/** A longer match says no more about what follows. */
const MAX_MATCH: number = 12;

/** The initial acceptance rate of each kind of guess, as measured on prose and code. Each round adapts its own copy. */
const PRIORS = {
  hint: 0.95,
  match1: 0.12,
  match2: 0.3,
  match3: 0.48,
  match5: 0.62,
  match8: 0.68,
  match12: 0.87,
} as const;
type Kind = keyof typeof PRIORS;
/** How far one outcome moves an acceptance rate. A few misses in a row take any rate below break-even. */
const LEARNING_RATE: number = 0.08;

/** Even a token that a grammar forces may be spelt another way, and the last one may merge with what follows it. */
const FORCED_CHANCE = { inner: 0.95, last: 0.6 } as const;

interface Guess {
  readonly id: number;
  readonly kind: Kind;
  /** The share of the matching hints that predict this id. */
  readonly share: number;
}

export interface DraftRules {
  readonly maxTokens: number;
  /** A token is drafted only while the chance that it and all before it are accepted is at least this. */
  readonly leastChance: number;
  /** What a grammar says must come next. */
  readonly forced: readonly number[];
  /** A draft ends before one of these, since nothing is sampled after it. */
  readonly stopIds: readonly number[];
}

const matchKind = (length: number): Kind =>
  `match${length >= 12 ? 12 : length >= 8 ? 8 : length >= 5 ? 5 : length >= 3 ? 3 : length === 2 ? 2 : 1}`;

export class Drafter {
  readonly #hints: readonly (readonly number[])[];
  readonly #chances: Record<Kind, number> = { ...PRIORS };

  constructor(hints: readonly (readonly number[])[] = []) {
    this.#hints = hints;
  }

  /** Appends to `sequence` while it works, and restores it before it returns. */
  draft(sequence: number[], { maxTokens, leastChance, forced, stopIds }: DraftRules): number[] {
    const start = sequence.length;
    for (let chance = 1, at = 0; at < maxTokens; at += 1) {
      const next = at < forced.length ? forcedAt(forced, at) : this.#likeliest(sequence);
      chance *= next?.chance ?? 0;
      if (next === undefined || chance < leastChance || stopIds.includes(next.id)) break;
      sequence.push(next.id);
    }
    return sequence.splice(start);
  }

  /** Called before each token joins `sequence`, drafted or not, so that drafting resumes once it would pay again. */
  learn(sequence: readonly number[], id: number): void {
    for (const guess of this.#guesses(sequence).filter(({ share }) => share === 1))
      this.#chances[guess.kind] += LEARNING_RATE * (Number(guess.id === id) - this.#chances[guess.kind]);
  }

  #likeliest(sequence: readonly number[]): { id: number; chance: number } | undefined {
    const weighed = this.#guesses(sequence).map(({ id, kind, share }) => ({ id, chance: share * this.#chances[kind] }));
    return weighed.sort((a, b) => b.chance - a.chance)[0];
  }

  #guesses(sequence: readonly number[]): Guess[] {
    return [guessFromHints(this.#hints, sequence), guessFromRepeat(sequence)].filter((guess) => guess !== undefined);
  }
}

const forcedAt = (forced: readonly number[], at: number): { id: number; chance: number } => ({
  id: forced[at] as number,
  chance: at === forced.length - 1 ? FORCED_CHANCE.last : FORCED_CHANCE.inner,
});

/** The most common next token among the hints whose start has the longest match with the sequence's end. */
function guessFromHints(hints: readonly (readonly number[])[], sequence: readonly number[]): Guess | undefined {
  const begun = hints.map((hint) => {
    let length = Math.min(hint.length - 1, sequence.length);
    while (length > 0 && !hint.every((id, at) => at >= length || id === sequence[sequence.length - length + at]))
      length -= 1;
    return { length, id: hint[length] as number };
  });
  const furthest = Math.max(1, ...begun.map(({ length }) => length));
  const ids = begun.filter(({ length }) => length === furthest).map(({ id }) => id);
  const shares = ids.map((id) => ids.filter((other) => other === id).length / ids.length);
  const share = Math.max(...shares);
  return ids.length === 0 ? undefined : { id: ids[shares.indexOf(share)] as number, kind: "hint", share };
}

/** The token that followed the longest earlier match of the sequence's end. The latest match wins a tie. */
function guessFromRepeat(sequence: readonly number[]): Guess | undefined {
  const last = sequence.length - 1;
  let best = { length: 0, at: 0 };
  for (let at = last; at > 0 && best.length < MAX_MATCH; ) {
    at = sequence.lastIndexOf(sequence[last] as number, at - 1);
    let length = 0;
    while (length < MAX_MATCH && length <= at && sequence[at - length] === sequence[last - length]) length += 1;
    if (length > best.length) best = { length, at };
  }
  return best.length === 0
    ? undefined
    : { id: sequence[best.at + 1] as number, kind: matchKind(best.length), share: 1 };
}
