/** Keeps the start and the end of a text of any length. A traceback's cause is at its end. */
export class ClippedText {
  readonly #half: number;
  #head: string = "";
  #tail: string = "";
  #dropped: number = 0;

  constructor(maxCharacters: number) {
    this.#half = Math.ceil(maxCharacters / 2);
  }

  append(text: string): void {
    const room = this.#half - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    if (this.#tail.length > 4 * this.#half) this.#clip();
  }

  toString(): string {
    this.#clip();
    if (this.#dropped === 0) return this.#head + this.#tail;
    // A cut may have fallen inside a surrogate pair.
    const [head, tail] = [this.#head.replace(/\p{Cs}$/u, ""), this.#tail.replace(/^\p{Cs}/u, "")];
    return `${head}\n[... ${this.#dropped} characters left out ...]\n${tail}`;
  }

  #clip(): void {
    this.#dropped += Math.max(this.#tail.length - this.#half, 0);
    this.#tail = this.#tail.slice(-this.#half);
  }
}
