import { finished, PassThrough, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { Context, Middleware } from "koa";
import { RuntimeError } from "../../errors.ts";

const MB: number = 2 ** 20;

const DECOMPRESSORS: ReadonlyMap<string, () => Transform> = new Map<string, () => Transform>([
  ["identity", () => new PassThrough()],
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export interface BodyLimits {
  /** The total size of the bodies of all requests in progress. */
  readonly bodiesMb: number;
  /** How long one body may take to arrive. */
  readonly receiveSeconds: number;
}

/** How one kind of body is read. */
export interface BodyFormat {
  /** The name of the setting that limits its size. */
  readonly setting: string;
  limitMb(context: Context): number;
  parse(chunks: AsyncIterable<Buffer>, context: Context): Promise<unknown>;
}

export const requestBody = (context: Context): unknown => context.state.body;

export const bodyTooLarge = (problem: string, setting: string): RuntimeError =>
  new RuntimeError({ code: "body_too_large", problem, remedy: `Send less, or raise ${setting}.` });

/**
 * Bounds the memory of request bodies. Decompressed bytes count from their arrival until the reply ends, since a run
 * holds the parsed body. Content-Length is ignored, or a few idle connections could reserve the whole limit.
 */
export class BodyReader {
  readonly #limits: BodyLimits | undefined;
  #heldBytes: number = 0;

  constructor(limits: BodyLimits | undefined) {
    this.#limits = limits;
  }

  /** The middleware stores the parsed body in `context.state.body`. */
  reader({ setting, limitMb, parse }: BodyFormat): Middleware {
    return async (context, next) => {
      const [mostMb, sumMb] = [limitMb(context), this.#limits?.bodiesMb ?? Infinity];
      let ownBytes = 0;
      const count = (bytes: number): void => {
        ownBytes += bytes;
        this.#heldBytes += bytes;
        if (ownBytes > mostMb * MB) throw bodyTooLarge(`The body is larger than ${mostMb} MB.`, setting);
        // A body that is alone may exceed the shared limit, since a retry could never succeed.
        if (this.#heldBytes <= sumMb * MB || this.#heldBytes === ownBytes) return;
        const problem = `The requests in progress have ${sumMb} MB of bodies, which is limits.bodiesMb.`;
        throw new RuntimeError({ code: "unavailable", problem, remedy: "Try again shortly.", retryAfterSeconds: 1 });
      };
      try {
        context.state.body = await parse(readChunks(context, count, this.#limits?.receiveSeconds), context);
        await next();
      } finally {
        this.#heldBytes -= ownBytes;
      }
    };
  }
}

/** Reads through a separate stream, which can be destroyed while the connection stays open for the error reply. */
async function* readChunks(
  context: Context,
  count: (bytes: number) => void,
  receiveSeconds: number | undefined,
): AsyncGenerator<Buffer> {
  const { req: request } = context;
  const encoding = context.get("content-encoding").toLowerCase() || "identity";
  const stream = DECOMPRESSORS.get(encoding)?.();
  if (stream === undefined) throw new Error(`its Content-Encoding is none of ${[...DECOMPRESSORS.keys()].join(", ")}`);
  const giveUp = (): void => {
    context.set("connection", "close");
    const problem = `The body did not arrive within ${receiveSeconds} seconds.`;
    const remedy = "Send it faster, or raise limits.receiveSeconds.";
    stream.destroy(new RuntimeError({ code: "request_timeout", problem, remedy }));
  };
  const timer = receiveSeconds === undefined ? undefined : setTimeout(giveUp, receiveSeconds * 1000);
  const stopWatching = finished(request, (error) => error && stream.destroy(error));
  try {
    for await (const chunk of request.pipe(stream)) {
      count(chunk.length);
      yield chunk;
    }
  } finally {
    clearTimeout(timer);
    stopWatching();
    // Discard the rest of the body, or the connection's next request would never be read.
    request.unpipe(stream).resume();
  }
}
