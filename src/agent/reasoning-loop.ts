/** A sentence or a line. Text without either is cut at this length, so that it has units too. */
const LONGEST_PIECE: number = 64;
const PIECE_ENDS: string = ".!?\n";
/** Honest reasoning quotes its own code and data again, sometimes more than once. */
const HONEST_SIGHTINGS: number = 4;
const LOOP_CHARACTERS: number = 2000;

/** Finds a round's reasoning stuck in a loop: a long stretch in which every sentence has come many times, in any order. */
export class ReasoningLoopDetector {
  readonly #sightings: Map<string, number> = new Map();
  #piece: string = "";
  #repeatedCharacters: number = 0;

  get isLooping(): boolean {
    return this.#repeatedCharacters >= LOOP_CHARACTERS;
  }

  read(text: string): void {
    for (const character of text) {
      this.#piece += character;
      if (PIECE_ENDS.includes(character) || this.#piece.length >= LONGEST_PIECE) this.#endPiece();
    }
  }

  #endPiece(): void {
    const sightings = (this.#sightings.get(this.#piece) ?? 0) + 1;
    this.#sightings.set(this.#piece, sightings);
    this.#repeatedCharacters = sightings > HONEST_SIGHTINGS ? this.#repeatedCharacters + this.#piece.length : 0;
    this.#piece = "";
  }
}
