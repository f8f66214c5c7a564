import type { Pointer } from "./c-api.ts";
import type { HostTensor, Session } from "./session.ts";
import type { Feed } from "./step-buffers.ts";

/** Steps of one shape under graph capture. A recording holds addresses, so every tensor is made once on the device. */
export class Recording {
  readonly #session: Session;
  readonly #binding: Pointer;
  readonly #number: number;
  /** The first step's inputs. Later steps overwrite them. */
  readonly #feeds: readonly Feed[];
  readonly #host: { readonly inputs: Pointer[]; readonly logits: Pointer };
  readonly #device: { readonly inputs: Pointer[]; readonly logits: Pointer };

  constructor(session: Session, binding: Pointer, feeds: readonly Feed[], logits: HostTensor, number: number) {
    const onHost = ({ data, shape, element }: HostTensor): Pointer =>
      session.own("Value", session.wrap(data, shape, element));
    const sent = feeds.filter(({ staysOnHost }) => !staysOnHost);
    this.#session = session;
    this.#binding = binding;
    this.#number = number;
    this.#feeds = feeds;
    this.#host = { inputs: sent.map(onHost), logits: onHost(logits) };
    this.#device = {
      inputs: sent.map(({ shape, element }) => session.allocate(shape, element)),
      logits: session.allocate(logits.shape, logits.element),
    };
    for (const feed of feeds)
      session.bind(binding, "Input", feed.name, this.#device.inputs[sent.indexOf(feed)] ?? onHost(feed));
    session.bind(binding, "Output", logits.name, this.#device.logits);
  }

  /** Without `feeds`, it sends the current contents of the first step's input buffers. */
  step(feeds: readonly Feed[] = []): void {
    for (const [at, { data }] of feeds.entries()) this.#feeds[at]?.data.set(data);
    this.#session.copy(this.#host.inputs, this.#device.inputs);
    this.#session.run(this.#binding, this.#number);
    this.#session.copy([this.#device.logits], [this.#host.logits]);
  }
}
