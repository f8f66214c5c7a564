import type { JSONRPCErrorResponse } from "@modelcontextprotocol/client";

/** Room for a few screenshots, which come as base64. */
export const MAX_MESSAGE_BYTES: number = 10 * 2 ** 20;
export const TOO_LARGE: string = `its answer is larger than ${MAX_MESSAGE_BYTES / 2 ** 20} MiB`;

/** From the range that JSON-RPC leaves to implementations. */
export const LOST_ANSWER_CODE: number = -32099;

/** Stands in for an answer that will never be read, so that its request fails now, and fails alone. */
export const lostAnswer = (id: number, message: string): JSONRPCErrorResponse => ({
  jsonrpc: "2.0",
  id,
  error: { code: LOST_ANSWER_CODE, message },
});

/** The server turned a request away unread. No other failure makes it safe to send a call again. */
export class SessionEnded extends Error {}

/** A call may have reached the server, and what came of it is not known. */
export class OutcomeUnknown extends Error {}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
