/** One HTTP exchange. Node's own client follows no redirect and no proxy, so each connection is one that we chose. */
import { request as httpRequest, type IncomingMessage, STATUS_CODES } from "node:http";
import { request as httpsRequest } from "node:https";
import type { LookupFunction } from "node:net";
import { pipeline, type Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { BYTES_PER_MB } from "../failures.ts";

export interface HttpRequest {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  /** Makes it a POST. */
  readonly json?: unknown;
  readonly lookup?: LookupFunction;
}

const USER_AGENT: string = "Mozilla/5.0 (compatible; harmony-runtime)";
const DECOMPRESSORS: ReadonlyMap<string, () => Transform> = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export const isHttp = (url: URL): boolean => url.protocol === "http:" || url.protocol === "https:";

export const formatStatus = ({ statusCode = 0 }: IncomingMessage): string =>
  `HTTP ${statusCode} ${STATUS_CODES[statusCode] ?? ""}`.trim();

export function send({ url, headers, json, lookup }: HttpRequest, signal: AbortSignal): Promise<IncomingMessage> {
  const body = json === undefined ? undefined : JSON.stringify(json);
  const options = {
    method: body === undefined ? "GET" : "POST",
    headers: {
      "user-agent": USER_AGENT,
      "accept-encoding": "gzip, br",
      ...(body === undefined ? {} : { "content-type": "application/json" }),
      ...headers,
    },
    // A pooled connection would skip the lookup, and outlive the call.
    agent: false,
    // Real sites send more cookies and policies than Node's 16 KB.
    maxHeaderSize: 2 ** 17,
    lookup,
    signal,
  };
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve)
      .on("error", reject)
      .on("close", () => reject(new Error("The connection was closed early.")))
      .end(body);
  });
}

/** Undefined once the body, decompressed, passes `limitMb`. No more of it is read. */
export async function readLimited(response: IncomingMessage, limitMb: number): Promise<Buffer | undefined> {
  const decompressor = DECOMPRESSORS.get(response.headers["content-encoding"]?.toLowerCase() ?? "");
  // The loop below is told of any failure, since the pipeline destroys its last stream with it.
  const stream: Readable = decompressor ? pipeline(response, decompressor(), () => {}) : response;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    if (bytes > limitMb * BYTES_PER_MB) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
