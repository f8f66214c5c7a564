import { stripVTControlCharacters } from "node:util";
import { ProtocolError, ProtocolErrorCode, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client";
import { errorText, LOST_ANSWER_CODE } from "./failures.ts";
import type { Redact } from "./secrets.ts";

const MAX_CAUSE_CHARACTERS: number = 300;
const MAX_STDERR_CHARACTERS: number = 600;

export const isTimeout = (error: unknown): boolean =>
  error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

export const isServerError = (error: unknown): error is ProtocolError =>
  error instanceof ProtocolError && error.code !== LOST_ANSWER_CODE;

/** The protocol says 404 for a session that has ended. Many servers say 400. */
export const isSessionRefusal = (error: unknown): boolean =>
  error instanceof SdkHttpError && (error.status === 404 || error.status === 400);

export function isVersionRefusal(error: unknown): boolean {
  const code = ProtocolErrorCode.UnsupportedProtocolVersion;
  if (error instanceof SdkHttpError) return String(error.data.text).includes(`${code}`);
  return error instanceof ProtocolError && error.code === code;
}

function extractMessage(error: unknown): string {
  if (error instanceof SdkHttpError) {
    return `HTTP ${error.status} ${error.message.replace("Error POSTing to endpoint: ", "")}`;
  }
  // fetch says only that it failed. Where a name has several addresses, the reasons lie one level further down.
  if (error instanceof TypeError && error.cause) return extractMessage(error.cause);
  if (error instanceof AggregateError) return error.errors.map(extractMessage).join(", ");
  const { code, path } = Object(error) as NodeJS.ErrnoException;
  return code === "ENOENT" ? `the command ${path} was not found` : errorText(error);
}

/** One line that is safe in a terminal. Secrets are redacted before clipping, or half of one could remain. */
export function describeCause(error: unknown, stderr: string, hide: Redact): string {
  const oneLine = (text: string): string =>
    hide(stripVTControlCharacters(text))
      .replace(/^ {4}at .*$/gm, "")
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
  const cause = oneLine(extractMessage(error)).slice(0, MAX_CAUSE_CHARACTERS).replace(/\.$/, "");
  const tail = oneLine(stderr).slice(-MAX_STDERR_CHARACTERS);
  return tail ? `${cause} (its stderr ends: ${tail})` : cause;
}
