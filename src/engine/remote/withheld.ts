import { isUtf8 } from "node:buffer";
import type { RemoteVocabulary } from "./protocol.ts";
import { malformedReply } from "./replies.ts";

/** The start of a character of four bytes. Any beginning of it reads as one U+FFFD. */
const UNFINISHED: readonly string[] = ["\xf0", "\x9f", "\x98"];

const latin1 = (bytes: Uint8Array = new Uint8Array()): string => Buffer.from(bytes).toString("latin1");

/**
 * llama.cpp streams no event for a token that ends inside a character. The next event gives the text of all such
 * tokens, its own id, and a count that shows how many were withheld. This class recovers their ids from that.
 */
export class WithheldTokens {
  readonly #vocabulary: RemoteVocabulary;
  /** The tokens that are not whole characters, by their bytes. */
  readonly #fragments: Map<string, number> = new Map();

  constructor(vocabulary: RemoteVocabulary) {
    this.#vocabulary = vocabulary;
    for (let id = 0; id < vocabulary.size; id += 1) {
      const bytes = vocabulary.bytesOf(id);
      if (bytes !== undefined && !isUtf8(bytes)) this.#fragments.set(latin1(bytes), id);
    }
  }

  /** Finds `count` ids that, followed by `next`, spell `text`. The tokenizer's own encoding is preferred. */
  async before(next: number, count: number, text: string): Promise<number[]> {
    const usual = await this.#vocabulary.encode([text]);
    if (usual.length === count + 1 && usual.at(-1) === next) return usual.slice(0, -1);
    const [whole, tail] = [latin1(Buffer.from(text)), latin1(this.#vocabulary.bytesOf(next))];
    const ids = whole.endsWith(tail) ? this.#split(whole, whole.length - tail.length, count, new Set()) : undefined;
    if (ids !== undefined) return ids;
    if (text.includes("\ufffd")) return this.unseen(count); // The model's bytes were invalid UTF-8, and are lost.
    throw malformedReply(`no ${count + 1} tokens of ours spell one piece of its text`);
  }

  /** Placeholder ids for tokens whose text never came, because the output ended inside a character. */
  unseen(count: number): number[] {
    return Array.from({ length: count }, (_, at) => this.#fragments.get(UNFINISHED[at % 3] ?? "") ?? 0);
  }

  /** The first `end` bytes as `count` tokens, each of which ends inside a character. */
  #split(whole: string, end: number, count: number, hopeless: Set<string>): number[] | undefined {
    if (count === 0 || end === 0) return count === end ? [] : undefined;
    if ((whole.charCodeAt(end) & 0xc0) !== 0x80 || hopeless.has(`${end} ${count}`)) return undefined;
    for (let start = 0; start < end; start += 1) {
      const id = this.#fragments.get(whole.slice(start, end));
      const earlier = id === undefined ? undefined : this.#split(whole, start, count - 1, hopeless);
      if (id !== undefined && earlier !== undefined) return [...earlier, id];
    }
    hopeless.add(`${end} ${count}`);
    return undefined;
  }
}
