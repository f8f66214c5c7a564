import type { Piece } from "../../../harmony/tokens.ts";

/** A few milliseconds of encoding. */
const BATCH_CHARACTERS: number = 16_384;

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

/** Each part ends at the first safe boundary past `size`. Text without one stays whole. */
function* splitAtBoundaries(text: string, seam: RegExp, size: number): Generator<string> {
  let start = 0;
  while (text.length - start > size) {
    const search = new RegExp(seam, `${seam.flags}g`);
    search.lastIndex = start + size;
    if (!search.test(text)) break;
    yield text.slice(start, search.lastIndex);
    start = search.lastIndex;
  }
  yield text.slice(start);
}
