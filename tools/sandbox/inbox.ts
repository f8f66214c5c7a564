import { Buffer } from "node:buffer";

const NEWLINE: number = 10;

/** Reads the protocol, and only on demand, so that a writer who floods it is held up by its own pipe. */
export class Inbox {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #unread: Uint8Array = new Uint8Array();

  constructor(stream: AsyncIterable<Uint8Array>) {
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  /** Rejects at the stream's end, and on a line that is too long or is not JSON. */
  async message(maxBytes: number = Number.POSITIVE_INFINITY): Promise<unknown> {
    const parts: Uint8Array[] = [];
    for (let length = 0; length <= maxBytes; ) {
      await this.#fill();
      const end = this.#unread.indexOf(NEWLINE);
      const part = this.#take(end < 0 ? this.#unread.length : end + 1);
      parts.push(part);
      length += part.length;
      if (end >= 0) return JSON.parse(Buffer.concat(parts).toString());
    }
    throw new Error(`A message is longer than ${maxBytes} bytes.`);
  }

  async bytes(size: number): Promise<Uint8Array<ArrayBuffer>> {
    const bytes = new Uint8Array(size);
    for (let filled = 0; filled < size; ) {
      await this.#fill();
      const part = this.#take(size - filled);
      bytes.set(part, filled);
      filled += part.length;
    }
    return bytes;
  }

  async #fill(): Promise<void> {
    if (this.#unread.length > 0) return;
    const next = await this.#chunks.next();
    if (next.done) throw new Error("The stream has ended.");
    this.#unread = next.value;
  }

  #take(maxBytes: number): Uint8Array {
    const part = this.#unread.subarray(0, maxBytes);
    this.#unread = this.#unread.subarray(part.length);
    return part;
  }
}
