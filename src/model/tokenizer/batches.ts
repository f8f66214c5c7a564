import type { Piece } from "../../../harmony/tokens.ts";

/** A few milliseconds of encoding with o200k. */
export const BATCH_CHARACTERS: number = 16_384;
/** Text that cannot be cut is encoded in one go, at about a second and 100 MB for each million characters. */
export const MAX_UNBROKEN_CHARACTERS: number = 2 ** 20;

/** The pieces in batches of about `size` characters, whose ids together are those of the whole. */
export function* batchPieces(
  pieces: readonly Piece[],
  seam: RegExp | undefined,
  size: number = BATCH_CHARACTERS,
): Generator<Piece[]> {
  let batch: Piece[] = [];
  let characters = 0;
  for (const piece of pieces) {
    for (const part of typeof piece === "string" && seam ? splitAtBoundaries(piece, seam, size) : [piece]) {
      if (characters >= size) {
        yield batch;
        [batch, characters] = [[], 0];
      }
      batch.push(part);
      characters += typeof part === "string" ? part.length : 1;
    }
  }
  yield batch;
}

/** Each part ends at the first safe boundary past `size`. Text without one in reach stays whole. */
function* splitAtBoundaries(text: string, seam: RegExp, size: number): Generator<string> {
  let start = 0;
  while (text.length - start > size) {
    const search = new RegExp(seam, `${seam.flags}g`);
    search.lastIndex = size;
    if (!search.test(text.slice(start, start + MAX_UNBROKEN_CHARACTERS))) break;
    yield text.slice(start, start + search.lastIndex);
    start += search.lastIndex;
  }
  yield text.slice(start);
}

export const countCharacters = (pieces: readonly Piece[]): number =>
  pieces.reduce<number>((sum, piece) => sum + (typeof piece === "string" ? piece.length : 1), 0);
