/** Finer stand-ins than `ANY_CHARACTER_BYTE`, for a long pattern, which seldom tells one letter from another. */
import { ASCII, BEYOND_ASCII, type CharSet, difference, SPACES, union } from "../regex/char-set.ts";
import { FRAGMENT_BYTE, oneByte } from "./alphabet.ts";
import { inFragments, type Spelling } from "./spelling.ts";

export interface LetterClass {
  readonly byte: number;
  readonly characters: CharSet;
}

/** Spaces are in no class, so that `.` and `\S` cover all of the last one. */
export const LETTER_CLASSES: readonly LetterClass[] = [
  { byte: FRAGMENT_BYTE + 1, characters: [[0x61, 0x7a]] },
  { byte: FRAGMENT_BYTE + 2, characters: [[0x41, 0x5a]] },
  { byte: FRAGMENT_BYTE + 3, characters: difference(BEYOND_ASCII, SPACES) },
];

/** Uses a class's stand-in where the whole class is allowed, and leaves the other characters to `spell`. */
export const byLetterClass =
  (spell: Spelling): Spelling =>
  (characters) => {
    const whole = LETTER_CLASSES.filter((kind) => difference(kind.characters, characters).length === 0);
    const covered = union(...whole.map((kind) => kind.characters));
    return [
      ...whole.map(({ byte }) => [oneByte(byte)]),
      ...spell(difference(characters, covered)),
      ...inFragments(difference(covered, ASCII)),
    ];
  };
