import type { Pointer } from "./c-api.ts";
import type { KvCache } from "./kv-cache.ts";
import type { Logits } from "./logits.ts";
import type { Session } from "./session.ts";
import type { Signature } from "./signature.ts";
import { InputBuffer, logitsBuffer, tensorBytes } from "./step-buffers.ts";

/**
 * One-token steps under graph capture. A recording holds addresses and shapes, so every tensor is made once on the
 * device, the mask always has the cache's full length, and each slot has a recording of its own.
 */
export class Replay {
  readonly sentBytes: number;
  readonly #session: Session;
  readonly #inputs: readonly InputBuffer[];
  readonly #logits: Logits;
  readonly #host: { readonly inputs: Pointer[]; readonly logits: Pointer };
  readonly #device: { readonly inputs: Pointer[]; readonly logits: Pointer };
  readonly #bindings: readonly Pointer[];

  constructor(session: Session, signature: Signature, caches: readonly KvCache[], capacityTokens: number) {
    const inputs = signature.inputs.map((input) => new InputBuffer(input, capacityTokens));
    const shapeOf = ({ name }: InputBuffer): number[] => [1, name === "attention_mask" ? capacityTokens : 1];
    const { vocabulary, element } = signature.logits;
    this.#session = session;
    this.#inputs = inputs;
    this.#logits = logitsBuffer(signature, 1);
    this.sentBytes = inputs.reduce((sum, input) => sum + tensorBytes(shapeOf(input), input.element), 0);
    this.#host = {
      inputs: inputs.map((input) => session.own("Value", session.wrap(input.words, shapeOf(input), input.element))),
      logits: session.own("Value", session.wrap(this.#logits, [1, 1, vocabulary], element)),
    };
    this.#device = {
      inputs: inputs.map((input) => session.allocate(shapeOf(input), input.element)),
      logits: session.allocate([1, 1, vocabulary], element),
    };
    this.#bindings = caches.map((cache) => {
      const binding = cache.newBinding();
      for (const [index, { name }] of inputs.entries())
        session.bind(binding, "Input", name, this.#device.inputs[index] as Pointer);
      session.bind(binding, "Output", "logits", this.#device.logits);
      return binding;
    });
  }

  step(slot: number, id: number, pastTokens: number): Logits {
    for (const input of this.#inputs) input.write([id], pastTokens);
    this.#session.copy(this.#host.inputs, this.#device.inputs);
    this.#session.run(this.#bindings[slot] as Pointer, slot + 1);
    this.#session.copy([this.#device.logits], [this.#host.logits]);
    return this.#logits;
  }
}
