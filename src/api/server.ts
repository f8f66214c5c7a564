/** This is separate from listen.ts, so that the library's types do not depend on koa's. */
export interface Server {
  /** The root, without `/v1`. */
  readonly url: string;
  /** What the owner sends as its API key to list stored data. Undefined on Linux, and once there are keys. */
  ownerSecret(): Promise<string | undefined>;
  /** Fails readiness checks, refuses new runs, and waits for running ones, per the `drain` settings. Then `close`. */
  drain(): Promise<void>;
  /** Reads the price files again, for the rounds that open from now on. If it rejects, the earlier prices stay. */
  reloadPrices(): Promise<void>;
  /** Cancels the runs in progress, tells their clients what they used, and frees everything. */
  close(): Promise<void>;
}
