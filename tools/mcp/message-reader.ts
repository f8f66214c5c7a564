import { deserializeMessage, type JSONRPCMessage } from "@modelcontextprotocol/client";
import { orUndefined } from "../or-undefined.ts";
import { lostAnswer, MAX_MESSAGE_BYTES, TOO_LARGE } from "./failures.ts";

const EDGE_BYTES: number = 128;
/** An answer has three members, so its id stands either before the large one or after it. */
const ID_BEFORE: RegExp = /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)/;
const ID_AFTER: RegExp = /[{,]\s*"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;

/**
 * Splits a server's stdout into messages. One that is too large is skipped, and fails the request that it answers.
 * The SDK's reader ends the connection instead, and with it the calls of every other run.
 */
export class MessageReader {
  #parts: Buffer[] = [];
  #lineBytes: number = 0;
  /** The two ends of an oversized line that is being skipped, in which to find its id. */
  #edges: { readonly head: string; tail: string } | undefined;

  *read(chunk: Buffer): Generator<JSONRPCMessage> {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end !== -1; end = chunk.indexOf("\n", start)) {
      this.#append(chunk.subarray(start, end));
      start = end + 1;
      const message = this.#endLine();
      if (message) yield message;
    }
    this.#append(chunk.subarray(start));
  }

  #append(part: Buffer): void {
    if (this.#edges) {
      this.#edges.tail = (this.#edges.tail + part.subarray(-EDGE_BYTES).toString()).slice(-EDGE_BYTES);
      return;
    }
    this.#parts.push(part);
    this.#lineBytes += part.length;
    if (this.#lineBytes <= MAX_MESSAGE_BYTES) return;
    const line = Buffer.concat(this.#parts.splice(0));
    this.#edges = { head: line.toString("utf8", 0, EDGE_BYTES), tail: line.subarray(-EDGE_BYTES).toString() };
  }

  #endLine(): JSONRPCMessage | undefined {
    const line = Buffer.concat(this.#parts.splice(0)).toString();
    const edges = this.#edges;
    this.#edges = undefined;
    this.#lineBytes = 0;
    if (edges) {
      const id = (ID_BEFORE.exec(edges.head) ?? ID_AFTER.exec(edges.tail))?.[1];
      return id === undefined ? undefined : lostAnswer(Number(id), TOO_LARGE);
    }
    // Many servers log to stdout. An exception for each such line would hold up the event loop.
    return line.includes('"jsonrpc"') ? orUndefined(() => deserializeMessage(line)) : undefined;
  }
}
