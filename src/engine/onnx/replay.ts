import type { KvCache } from "./plain/kv-cache.ts";
import { Recording } from "./recording.ts";
import type { Logits } from "./sampling/logits.ts";
import type { Session } from "./session.ts";
import type { Signature } from "./signature.ts";
import { type Feed, InputBuffer, logitsBuffer, tensorBytes } from "./step-buffers.ts";

/**
 * One-token steps of a graph as it was exported, under capture. A recording holds addresses and shapes, so the mask
 * always has the cache's full length, and each slot has a recording of its own.
 */
export class Replay {
  readonly sentBytes: number;
  readonly #inputs: readonly InputBuffer[];
  readonly #logits: Logits;
  readonly #recordings: readonly Recording[];

  constructor(session: Session, signature: Signature, caches: readonly KvCache[], capacityTokens: number) {
    const { vocabulary, element } = signature.logits;
    this.#inputs = signature.inputs.map((input) => new InputBuffer(input, capacityTokens));
    this.#logits = logitsBuffer(signature, 1);
    const feeds = this.#inputs.map(
      ({ name, element, words }): Feed => ({
        name,
        element,
        shape: [1, name === "attention_mask" ? capacityTokens : 1],
        data: words,
      }),
    );
    const logits = { name: "logits", data: this.#logits, shape: [1, 1, vocabulary], element };
    this.sentBytes = feeds.reduce((sum, feed) => sum + tensorBytes(feed.shape, feed.element), 0);
    this.#recordings = caches.map((cache, slot) => new Recording(session, cache.newBinding(), feeds, logits, slot + 1));
  }

  step(slot: number, id: number, pastTokens: number): Logits {
    for (const input of this.#inputs) input.write([id], pastTokens);
    (this.#recordings[slot] as Recording).step();
    return this.#logits;
  }
}
