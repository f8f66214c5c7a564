const LENGTH_BYTES: number = Float64Array.BYTES_PER_ELEMENT;

/**
 * Keeps the start and the end of a text of any length. A traceback's cause is at its end.
 * It lies in shared memory, so that another thread can read it while the one that writes it is stuck.
 */
export class ClippedText {
  readonly buffer: SharedArrayBuffer;
  readonly #half: number;
  readonly #length: Float64Array;
  /** The first half is the text's start. The second is a ring that holds its end. */
  readonly #units: Uint16Array;

  /** With the `buffer` of another, it is a view of that text. */
  constructor(maxCharacters: number, buffer?: SharedArrayBuffer) {
    this.#half = Math.ceil(maxCharacters / 2);
    this.buffer = buffer ?? new SharedArrayBuffer(LENGTH_BYTES + 2 * this.#half * Uint16Array.BYTES_PER_ELEMENT);
    this.#length = new Float64Array(this.buffer, 0, 1);
    this.#units = new Uint16Array(this.buffer, LENGTH_BYTES);
  }

  /** The length of the whole text, including what was left out. */
  get length(): number {
    return this.#length[0] ?? 0;
  }

  append(text: string): void {
    const start = this.length;
    const headEnd = Math.min(Math.max(this.#half - start, 0), text.length);
    const tailStart = Math.max(headEnd, text.length - this.#half);
    for (let at = 0; at < headEnd; at++) this.#units[start + at] = text.charCodeAt(at);
    for (let at = tailStart; at < text.length; at++) this.#units[this.#locate(start + at)] = text.charCodeAt(at);
    this.#length[0] = start + text.length;
  }

  clear(): void {
    this.#length[0] = 0;
  }

  toString(): string {
    const { length } = this;
    const dropped = length - 2 * this.#half;
    if (dropped <= 0) return this.#read(0, length);
    // A cut may have fallen inside a surrogate pair.
    const head = this.#read(0, this.#half).replace(/\p{Cs}$/u, "");
    const tail = this.#read(length - this.#half, length).replace(/^\p{Cs}/u, "");
    return `${head}\n[... ${dropped} characters left out ...]\n${tail}`;
  }

  #locate(position: number): number {
    return position < this.#half ? position : this.#half + (position % this.#half);
  }

  #read(start: number, end: number): string {
    let text = "";
    for (let at = start; at < end; at++) text += String.fromCharCode(this.#units[this.#locate(at)] ?? 0);
    return text;
  }
}
