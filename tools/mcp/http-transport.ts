import { type JSONRPCMessage, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { bestEffort, lostAnswer, MAX_MESSAGE_BYTES, TOO_LARGE } from "./failures.ts";
import type { HttpServer } from "./server.ts";

type SendOptions = Parameters<Transport["send"]>[1];

const CLOSE_SECONDS: number = 1;

function parseEndpoint(url: string): URL {
  const endpoint = URL.canParse(url) ? new URL(url) : undefined;
  if (!endpoint || !/^https?:$/.test(endpoint.protocol)) throw new Error("its URL is not an http or https URL");
  // fetch would refuse it too, and quote the password.
  if (endpoint.username || endpoint.password) throw new Error("its URL holds credentials, which belong in a header");
  return endpoint;
}

/** Counts bytes after decompression. */
function limitSize(response: Response, onExcess: () => void): Response {
  let bytes = 0;
  const meter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream): void {
      bytes += chunk.length;
      if (bytes > MAX_MESSAGE_BYTES) {
        onExcess();
        throw new Error(TOO_LARGE);
      }
      stream.enqueue(chunk);
    },
  });
  return response.body ? new Response(response.body.pipeThrough(meter), response) : response;
}

/**
 * Adds three things to the SDK's transport: a limit on the size of an answer, an immediate failure for a request whose
 * stream has broken for good, and the release of a cancelled request's socket.
 */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #unanswered: Map<unknown, AbortController> = new Map();
  #closed: Promise<void> | undefined;

  constructor({ url, headers }: HttpServer) {
    super(parseEndpoint(url), {
      requestInit: { headers },
      redirectPolicy: "same-origin",
      fetch: async (target, init) =>
        limitSize(await fetch(target, init), () =>
          this.#failRequest(JSON.parse(String(init?.body ?? "{}")).id, TOO_LARGE),
        ),
    });
    // The client calls a handler that it finds here before its own.
    this.onmessage = (message) => {
      if (!("method" in message)) this.#unanswered.delete(message.id);
    };
  }

  override async send(message: JSONRPCMessage, options?: SendOptions): Promise<void> {
    if (!("method" in message)) return super.send(message, options);
    if (message.method === "notifications/cancelled") this.#release(message.params?.requestId);
    // The SDK watches its other requests, subscriptions for one, by itself.
    if (!("id" in message) || typeof message.id !== "number") return super.send(message, options);

    const { id } = message;
    const stream = new AbortController();
    this.#unanswered.set(id, stream);
    options?.requestSignal?.addEventListener("abort", () => this.#release(id));
    const onRequestStreamEnd = (): void => this.#failRequest(id, "the connection broke before it answered");
    try {
      await super.send(message, { ...options, requestSignal: stream.signal, onRequestStreamEnd });
    } catch (error) {
      this.#release(id);
      throw error;
    }
  }

  override close(): Promise<void> {
    this.#closed ??= bestEffort(CLOSE_SECONDS, this.terminateSession()).then(() => super.close());
    return this.#closed;
  }

  #release(id: unknown): void {
    this.#unanswered.get(id)?.abort();
    this.#unanswered.delete(id);
  }

  #failRequest(id: number, cause: string): void {
    if (!this.#unanswered.has(id)) return;
    this.#release(id);
    this.onmessage?.(lostAnswer(id, cause));
  }
}
