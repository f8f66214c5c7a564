import { finished, PassThrough, type Transform } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { Context, Middleware } from "koa";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { yieldToEventLoop } from "../../model/event-loop.ts";
import type { MemoryHold } from "../run/body-memory.ts";
import { parseBody } from "./parse-body.ts";

const MB: number = 2 ** 20;
const BYTES_PER_MESSAGE: number = 1000;

const DECOMPRESSORS: ReadonlyMap<string, () => Transform> = new Map<string, () => Transform>([
  ["identity", () => new PassThrough()],
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export interface BodyLimits {
  /** The total size of the bodies of all requests in progress. Null goes by the size of the heap. */
  readonly bodiesMb: number | null;
  /** How long one body may take to arrive. */
  readonly receiveSeconds: number;
}

/** How one kind of body is read. */
interface BodyFormat {
  /** The name of the setting that limits its size. */
  readonly setting: string;
  limitMb(context: Context): number;
  parse(chunks: AsyncIterable<Buffer>, context: Context): Promise<unknown>;
}

/** Makes a middleware that stores the parsed body in `context.state.body`. */
export type BodyReader = (format: BodyFormat) => Middleware;

export const requestBody = (context: Context): unknown => context.state.body;

/** Undefined on the routes that need no key. */
export const requestMemory = (context: Context): MemoryHold | undefined => context.state.memory;

const bodyTooLarge = (problem: string, setting: string): RuntimeError =>
  new RuntimeError({ code: "body_too_large", problem, remedy: `Send less, or raise ${setting}.` });

/**
 * Decompressed bytes count towards the request's memory as they arrive. Content-Length is ignored, or a few idle
 * connections could reserve the whole limit.
 */
export function createBodyReader(limits: BodyLimits | undefined): BodyReader {
  return ({ setting, limitMb, parse }) =>
    async (context, next) => {
      const mostMb = limitMb(context);
      let ownBytes = 0;
      const count = (bytes: number): void => {
        ownBytes += bytes;
        if (ownBytes > mostMb * MB) throw bodyTooLarge(`The body is larger than ${mostMb} MB.`, setting);
        requestMemory(context)?.add(bytes);
      };
      context.state.body = await parse(readChunks(context, count, limits?.receiveSeconds), context);
      await next();
    };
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
  let readBytes = 0;
  try {
    for await (const chunk of request.pipe(stream)) {
      count(chunk.length);
      // Node would read up to 2 MB from each socket in one turn of the event loop, and accepts one connection a turn.
      readBytes += chunk.length;
      await yieldToEventLoop(readBytes / BYTES_PER_MESSAGE);
      yield chunk;
    }
  } finally {
    clearTimeout(timer);
    stopWatching();
    // Discard the rest of the body after the reply, or the connection's next request would never be read.
    request.unpipe(stream);
    context.res.once("finish", () => request.resume());
  }
}

const SETTING: string = "limits.bodyMb";
const PARTS_PER_MB: number = 2 ** 17;
/** What a part counts as in memory. A short message has five, and becomes many objects on its way to the model and the store. */
const PART_BYTES: number = 24;

export const jsonBody = (limitMb: number): BodyFormat => ({
  setting: SETTING,
  limitMb: () => limitMb,
  async parse(chunks, context): Promise<unknown> {
    // A web page can post other content types to a local server without a CORS preflight.
    if (!context.is("application/json") || context.request.length === 0) {
      const remedy = "Send a JSON body with the header Content-Type: application/json.";
      throw new RuntimeError({ code: "invalid_json", problem: "The request has no body marked as JSON.", remedy });
    }
    return parseJsonChunks(chunks, limitMb, requestMemory(context));
  },
});

export async function parseJsonChunks(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  limitMb: number,
  memory: MemoryHold | undefined,
): Promise<unknown> {
  try {
    // Decode chunk by chunk, so that a large body does not block other streams.
    const decoder = new StringDecoder();
    let text = "";
    for await (const chunk of chunks) text += decoder.write(chunk);
    // The first search of the text joins its pieces, which is a long step of its own.
    await yieldToEventLoop(text.length / BYTES_PER_MESSAGE);
    // Windows tools begin a file with a byte order mark.
    text = (text + decoder.end()).replace(/^\uFEFF/, "");
    await yieldToEventLoop(text.length / BYTES_PER_MESSAGE);
    return await parseWithinLimits(text, Math.ceil(limitMb * PARTS_PER_MB), memory);
  } catch (error) {
    if (error instanceof RuntimeError) throw error;
    throw new RuntimeError({ code: "invalid_json", problem: `The body is not valid JSON: ${errorMessage(error)}.` });
  }
}

/** Parts are counted before they are allocated. */
function parseWithinLimits(text: string, maxParts: number, memory: MemoryHold | undefined): Promise<unknown> {
  let [parts, countedBytes] = [0, text.length];
  return parseBody(text, (more) => {
    parts += more;
    if (parts > maxParts)
      throw bodyTooLarge(`The body has more than ${maxParts} objects, lists, keys and strings.`, SETTING);
    const moreBytes = Math.max(parts * PART_BYTES - countedBytes, 0);
    countedBytes += moreBytes;
    memory?.add(moreBytes);
  });
}
