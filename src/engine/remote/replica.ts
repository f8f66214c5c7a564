import { once } from "node:events";
import { type ClientRequest, Agent as HttpAgent, type IncomingMessage, request } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { currentTraceHeaders } from "../../../tools/trace-context.ts";
import { errorMessage, RuntimeError, toProblem } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { EngineFailure, httpFailure, parseRetryAfter, retryableError } from "./failures.ts";

/** uvicorn and llama.cpp close an idle connection after five seconds. Staying under that avoids a race. */
const KEEP_ALIVE_MS: number = 4000;
const MAX_BODY_CHARACTERS: number = 64 * 2 ** 20;

export interface Timeouts {
  /** For a connection, and for the whole of a health check. */
  readonly connectSeconds: number;
  /** For any silence after connecting, including the wait for the first token. */
  readonly silenceSeconds: number;
}

export interface HttpCall {
  readonly path: string;
  /** Sent as JSON. Without one, the call is a GET. */
  readonly body?: object;
  readonly signal?: AbortSignal;
  /** Overrides `silenceSeconds`. */
  readonly timeoutSeconds?: number;
}

/** A server quotes a key inside JSON, where any character may be escaped: PHP writes `\/`, and Gson `\u003d`. */
function buildKeyPattern(key: string): RegExp {
  const codes = [...Buffer.from(key)].map((byte) => byte.toString(16));
  return new RegExp(codes.map((code) => String.raw`\\{0,3}(?:\x${code}|u00${code})`).join(""), "gi");
}

/** An HTTP client for one server. It does not retry, and follows no redirect, which could leak the key. */
export class Replica {
  /** The server's root. */
  readonly url: string;
  isClosed: boolean = false;
  readonly #key: string | undefined;
  readonly #keyPattern: RegExp | undefined;
  readonly timeouts: Timeouts;
  readonly #agent: HttpAgent;

  constructor(url: string, key: string | undefined, timeouts: Timeouts) {
    this.url = url.replace(/(?:\/v1)?\/*$/, "");
    this.#key = key;
    this.#keyPattern = key === undefined ? undefined : buildKeyPattern(key);
    this.timeouts = timeouts;
    const Agent = new URL(url).protocol === "https:" ? HttpsAgent : HttpAgent;
    this.#agent = new Agent({ keepAlive: true, timeout: KEEP_ALIVE_MS, noDelay: true });
  }

  /** Leaving early closes the connection, which is how these servers are told to stop generating. */
  async *events(call: HttpCall): AsyncGenerator<EventSourceMessage> {
    const ready: EventSourceMessage[] = [];
    const parser = createParser({ onEvent: (event) => ready.push(event) });
    for await (const chunk of this.#chunks(call, "text/event-stream")) {
      parser.feed(chunk);
      yield* ready.splice(0);
    }
    parser.feed("\n\n"); // Some servers leave out the blank line after their last event.
    yield* ready;
  }

  /** Undefined for a body that is not JSON. */
  async json(call: HttpCall): Promise<unknown> {
    return parseJson(await readAll(this.#chunks(call, "application/json")));
  }

  redacted(text: string): string {
    return this.#keyPattern === undefined ? text : text.replace(this.#keyPattern, "[key]");
  }

  /** Removes the key from an error of this server, and the server's address from its wording for clients. */
  redactError(error: unknown): EngineFailure {
    const failure = toProblem(error, "engine_failed");
    const problem = this.redacted(failure.problem);
    const unplaced = problem.replaceAll(` at ${this.url}`, "").replaceAll(new URL(this.url).host, "[engine]");
    return new EngineFailure({ ...failure, problem }, error instanceof EngineFailure ? error.forClients : unplaced);
  }

  close(): void {
    this.isClosed = true;
    this.#agent.destroy();
  }

  async *#chunks(call: HttpCall, accept: string): AsyncGenerator<string> {
    const silenceSeconds = call.timeoutSeconds ?? this.timeouts.silenceSeconds;
    call.signal?.throwIfAborted();
    const sent = this.#send(call, accept);
    let response: IncomingMessage | undefined;
    let isWaiting = true;
    let wasSilent = false;
    let isConnected = false;
    sent.once("socket", (socket) => {
      isConnected = !socket.connecting;
      if (!isConnected) socket.once("connect", () => (isConnected = true));
    });
    // Not `request`'s `signal` option: its error can reach a socket that is back in the pool, and go uncaught.
    const hangUp = (): unknown => response?.complete || sent.destroy();
    call.signal?.addEventListener("abort", hangUp);
    const silence = setTimeout(() => {
      wasSilent = isWaiting;
      if (wasSilent) hangUp();
    }, silenceSeconds * 1000);
    try {
      [response] = (await once(sent, "response")) as [IncomingMessage];
      const { statusCode = 0, headers } = response.setEncoding("utf8");
      // A server that ignores `stream` would otherwise look as if it had sent no events.
      const isMisshapen = accept === "text/event-stream" && /json|html/.test(headers["content-type"] ?? "");
      if (statusCode >= 300 || isMisshapen) {
        const body = this.redacted(await readAll(response));
        throw httpFailure(this.url, statusCode, body, parseRetryAfter(headers["retry-after"], Date.now()));
      }
      for await (const chunk of response.iterator({ destroyOnReturn: false })) {
        isWaiting = false; // Time spent in a slow consumer does not count as the server's silence.
        yield chunk;
        isWaiting = true;
        silence.refresh();
      }
    } catch (error) {
      if (error instanceof RuntimeError) throw error;
      const cause = error instanceof AggregateError ? error.errors[0] : error;
      const reason = wasSilent ? `it was silent for ${silenceSeconds} s` : errorMessage(cause);
      if (response) throw retryableError(`The engine at ${this.url} broke off its reply: ${reason}.`);
      // Clients get a fixed message, since a network error may hold the address in any form.
      const problem = `The engine at ${this.url} did not answer: ${reason}.`;
      const forClients = "The engine did not answer. The server's log has the cause.";
      throw Object.assign(new EngineFailure({ code: "unavailable", problem }, forClients), {
        wasNeverSent: !isConnected,
        wasSilent: wasSilent && isConnected,
      });
    } finally {
      clearTimeout(silence);
      call.signal?.removeEventListener("abort", hangUp);
      if (response?.complete) response.resume();
      else sent.destroy();
    }
  }

  #send({ path, body }: HttpCall, accept: string): ClientRequest {
    const { connectSeconds } = this.timeouts;
    const url = new URL(this.url + path);
    const headers = {
      ...(body && currentTraceHeaders()),
      accept,
      ...(body && { "content-type": "application/json" }),
      ...(this.#key !== undefined && { authorization: `Bearer ${this.#key}` }),
    };
    const sent = request(url, { method: body ? "POST" : "GET", agent: this.#agent, headers });
    sent.on("error", () => undefined); // `once` or the response stream reports the error.
    sent.once("socket", (socket) => {
      if (!socket.connecting) return;
      const giveUp = (): unknown => sent.destroy(new Error(`no connection in ${connectSeconds} s`));
      const timer = setTimeout(giveUp, connectSeconds * 1000);
      for (const event of ["connect", "close"]) socket.once(event, () => clearTimeout(timer));
    });
    return sent.end(body && JSON.stringify(body));
  }
}

async function readAll(chunks: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length > MAX_BODY_CHARACTERS) break;
  }
  return text;
}
