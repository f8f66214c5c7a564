/** Apart from listen.ts, so that the library's types do not need koa's. */
export interface Server {
  /** The root, without `/v1`. */
  readonly url: string;
  /** Stops being ready, refuses new runs, and waits for those in progress, as the `drain` settings say. Then `close`. */
  drain(): Promise<void>;
  /** Cancels the runs in progress, tells their clients what they used, and frees everything. */
  close(): Promise<void>;
}
