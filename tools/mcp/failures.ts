import type { JSONRPCErrorResponse } from "@modelcontextprotocol/client";
import { withTimeout } from "../until.ts";

/** Room for a few screenshots, which come as base64. */
export const MAX_MESSAGE_BYTES: number = 10 * 2 ** 20;
export const TOO_LARGE: string = `its answer is larger than ${MAX_MESSAGE_BYTES / 2 ** 20} MiB`;

/** From the range that JSON-RPC leaves to implementations. */
export const LOST_ANSWER_CODE: number = -32099;

/** An error response in place of an answer that was lost, so that only its request fails, and at once. */
export const lostAnswer = (id: number, message: string): JSONRPCErrorResponse => ({
  jsonrpc: "2.0",
  id,
  error: { code: LOST_ANSWER_CODE, message },
});

/** The server rejected a request without running it. No other failure makes it safe to send a call again. */
export class SessionEnded extends Error {}

/** A call may have reached the server, and what came of it is not known. */
export class OutcomeUnknown extends Error {}

export const errorText = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const noAnswer = (seconds: number): Error => new Error(`no answer within ${seconds} seconds`);

export function waitAtMost<T>(seconds: number, work: Promise<T>): Promise<T> {
  const late = (): Error => noAnswer(seconds);
  return withTimeout(seconds, late, [], () => work);
}

/** Waits for best-effort work, and ignores its failure or timeout. */
export const bestEffort = (seconds: number, work: Promise<unknown>): Promise<unknown> =>
  waitAtMost(seconds, work).catch(() => undefined);
